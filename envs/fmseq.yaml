# For `snakemake --sdm conda`, which copies this file to .snakemake/conda/; the paths are relative to that.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint ../../constraints.txt
      - --editable ../..[cluster]

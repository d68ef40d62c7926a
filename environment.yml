# conda-forge has no snakemake, so everything but Python comes from pip.
name: fmseq
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[cluster,dev]

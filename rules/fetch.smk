"""Every download. These rules are local, because compute nodes often have no internet."""


rule fetch:
    """Just the downloads."""
    input:
        plainly(lambda w: targets.downloads(plan)),


rule fetch_corpus:
    output:
        plan.sources.corpus_file("{corpus}", "{split}"),
    log:
        f"{plan.sources.downloads}/logs/{{corpus}}-{{split}}.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _fetch_corpus {wildcards.corpus} {wildcards.split} --log {log:q}"


rule fetch_vocabulary:
    output:
        plan.sources.hub_vocabulary("{model}"),
    log:
        f"{plan.sources.downloads}/logs/{{model}}-vocabulary.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _fetch_vocabulary {wildcards.model} --log {log:q}"


rule fetch_model:
    output:
        directory(plan.sources.hub_model("{model}")),
    log:
        f"{plan.sources.downloads}/logs/{{model}}-model.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _fetch_model {wildcards.model} --log {log:q}"

"""Training sets and models. Training works in `runs/`, which is no rule's output."""


rule distil:
    input:
        needs(graph.Distil, "distil"),
    output:
        results("{task}/distilled/{system}/tokens.json"),
        results("{task}/distilled/{system}/tokenizer.json"),
        results("{task}/distilled/{system}/ids.bin"),
        results("{task}/distilled/{system}/ends.bin"),
    log:
        results("{task}/logs/{system}/distil.log"),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _job Distil {wildcards.task} {wildcards.system} --log {log:q}"


rule align:
    input:
        needs(graph.Align, "align"),
    output:
        results("{task}/aligned/{system}/links.json"),
        results("{task}/aligned/{system}/links.bin"),
    log:
        results("{task}/logs/{system}/align.log"),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _job Align {wildcards.task} {wildcards.system} --log {log:q}"


rule train:
    input:
        needs(graph.ModelJob, "train"),
    output:
        results("{task}/models/{system}/config.json"),
        results("{task}/models/{system}/tokenizer.json"),
        results("{task}/models/{system}/model.safetensors"),
    log:
        results("{task}/logs/{system}/train.log"),
    conda:
        "../envs/fmseq.yaml"
    threads: threads_of(graph.ModelJob, is_timed=trains_alone, cores=side_by_side)
    resources:
        **sized_to_its_work("train"),
    params:
        allocation=allocation,
    shell:
        "fmseq _job ModelJob {wildcards.task} {wildcards.system} {params.allocation} --log {log:q}"


rule take_outputs:
    input:
        needs(graph.TakeOutputs, "take_outputs"),
    output:
        results("{task}/models/{system}/config.json"),
    log:
        results("{task}/logs/{system}/train.log"),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    wildcard_constraints:
        system="|".join(re.escape(name) for name, system in plan.config.systems.items() if system.outputs) or "(?!)",
    shell:
        "fmseq _job TakeOutputs {wildcards.task} {wildcards.system} --log {log:q}"


rule choose:
    input:
        needs(graph.Choose, "choose"),
    output:
        results("{task}/models/{system}/config.json"),
        results("{task}/models/{system}/tokenizer.json"),
        results("{task}/models/{system}/model.safetensors"),
    log:
        results("{task}/logs/{system}/choose.log"),
    conda:
        "../envs/fmseq.yaml"
    wildcard_constraints:
        system="|".join(re.escape(name) for name, system in plan.config.systems.items() if system.chooses) or "(?!)",
    threads: threads_of(graph.Choose, is_timed=lambda job: True)
    resources:
        **resources_of("decode"),
    params:
        allocation=allocation,
    shell:
        "fmseq _job Choose {wildcards.task} {wildcards.system} {params.allocation} --log {log:q}"


ruleorder: take_outputs > choose > train


rule model_folder:
    """The folder as a target. Snakemake would empty it if it were an output, and a user may keep an export there."""
    input:
        exit_on_user_error(lambda wildcards: files_to_wait_for(job_of(graph.ModelJob, wildcards))),
    log:
        results("{task}/models/{system}"),
    localrule: True

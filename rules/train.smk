rule train:
    """Train under runs/, which no rule deletes, and export the model folder from there."""
    input:
        plainly(lambda w: plan.tokens(w.task, w.system).path),
        rebuild_if_stale(lambda w: plan.model(w.task, w.system)),
    output:
        directory(f"{TASK}/models/{{system}}"),
        files_in(f"{TASK}/models/{{system}}", "config.json", "model.safetensors", "tokenizer.json"),
    log:
        f"{TASK}/logs/{{system}}/train.log",
    conda:
        "../envs/fmseq.yaml"
    threads: 8
    params:
        allocation=allocation,
    shell:
        "fmseq train {wildcards.task} {wildcards.system} {params.allocation} --log {log:q}"


use rule train as export_untrained with:
    wildcard_constraints:
        system=UNTRAINED,
    localrule: True
    threads: 1


ruleorder: export_untrained > train

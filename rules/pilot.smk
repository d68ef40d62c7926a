rule pilot:
    """Print the GPU-hours and disk that `all` will need."""
    input:
        plainly(lambda w: [plan.pilot(*pair).path for pair in targets.trained_systems(plan, "all")]),
    log:
        f"{plan.results}/pilot/costs.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _costs --log {log:q}"


rule pilot_model:
    """A few steps and a short decode, with the resources of the real training."""
    input:
        plainly(lambda w: plan.tokens(w.task, w.system).path),
        rebuild_if_stale(lambda w: plan.pilot(w.task, w.system)),
    output:
        f"{plan.results}/pilot/{{task}}/{{system}}.json",
    log:
        f"{plan.results}/pilot/{{task}}/{{system}}.log",
    conda:
        "../envs/fmseq.yaml"
    threads: 8
    params:
        allocation=allocation,
    shell:
        "fmseq _pilot {wildcards.task} {wildcards.system} {params.allocation} --log {log:q}"

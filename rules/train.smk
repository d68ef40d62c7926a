from fmseq.stages.align import Align
from fmseq.stages.distil import Distil
from fmseq.stages.train import ModelJob, TakeOutputs

MODEL = directory(os.path.dirname(outputs(ModelJob)[0]))


rule distil:
    input:
        needs(Distil),
    output:
        outputs(Distil),
    log:
        log_of(Distil),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        command(Distil)


rule align:
    input:
        needs(Align),
    output:
        outputs(Align),
    log:
        log_of(Align),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        command(Align)


rule train:
    input:
        needs(ModelJob),
    output:
        MODEL,
        outputs(ModelJob),
    log:
        log_of(ModelJob),
    conda:
        "../envs/fmseq.yaml"
    threads: threads_of(ModelJob, is_timed=lambda job: job.recipe.train.minutes, cores=side_by_side)
    resources:
        **sized_to_its_work("train"),
    params:
        allocation=allocation,
    shell:
        command(ModelJob, "{params.allocation}")


rule take_outputs:
    input:
        needs(TakeOutputs),
    output:
        MODEL,
        outputs(TakeOutputs),
    log:
        log_of(TakeOutputs),
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    wildcard_constraints:
        system="|".join(re.escape(name) for name, system in plan.config.systems.items() if system.outputs) or "(?!)",
    shell:
        command(TakeOutputs)


ruleorder: take_outputs > train

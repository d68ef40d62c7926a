"""FMSeq, from data to report. `snakemake` builds the demo; docs/workflow.md lists the other targets."""

from snakemake.utils import min_version

min_version("9.27")


configfile: f"{workflow.basedir}/config/config.yaml"


include: "rules/common.smk"
include: "rules/cluster.smk"
include: "rules/fetch.smk"
include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/decode.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"
include: "rules/pilot.smk"


onstart:
    check_before_any_job()


# demo, laptop and all; their tables are listed under `targets` in the config.
for target in plan.config.targets:

    rule:
        name:
            target
        default_target: target == "demo"
        input:
            # The tables too: a report that was written by hand, half-way, must not pass for the whole target.
            report_inputs,
            REPORT,

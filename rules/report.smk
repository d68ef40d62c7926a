rule tabulate:
    input:
        plainly(lambda w: tables.paths(tables.table_results(plan, w.task, w.table))),
        rebuild_if_stale(lambda w: tables.table_record(plan, w.task, w.table)),
    output:
        multiext(f"{TASK}/{{table}}", ".csv", ".md", ".tex"),
    log:
        f"{TASK}/logs/table-{{table}}.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _tabulate {wildcards.task} {wildcards.table} --log {log:q}"


rule plot:
    input:
        plainly(lambda w: tables.paths(tables.figure_results(plan, w.task, w.name))),
        rebuild_if_stale(lambda w: tables.figure_record(plan, w.task, w.name)),
    output:
        multiext(f"{TASK}/figures/{{name}}", ".png", ".pdf"),
    log:
        f"{TASK}/logs/plot-{{name}}.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _plot {wildcards.task} {wildcards.name} --log {log:q}"


rule report:
    input:
        report_inputs,
    output:
        REPORT,
        f"{plan.results}/claims.csv",
    log:
        f"{plan.results}/report.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    params:
        tables=lambda w: [str(path) for path in report_inputs(w)],
    shell:
        "fmseq report --log {log:q}"

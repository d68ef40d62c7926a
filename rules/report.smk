rule tabulate:
    input:
        plainly(lambda w: tables.table_inputs(plan, w.task, w.table)),
    output:
        f"{TASK}/{{table}}.csv",
    log:
        f"{TASK}/logs/table-{{table}}.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    params:
        rows=plainly(lambda w: [str(row) for row in tables.table_rows(plan, w.task, w.table)]),
    shell:
        "fmseq _tabulate {wildcards.task} {wildcards.table} --log {log:q}"


rule plot:
    """Quality against steps, the paper's Figure 1."""
    input:
        f"{TASK}/steps.csv",
    output:
        files_in(f"{TASK}/figures", "steps.png", "steps.pdf"),
    log:
        f"{TASK}/logs/plot-steps.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    shell:
        "fmseq _plot {wildcards.task} {input:q} {output:q} --log {log:q}"


rule report:
    input:
        report_inputs,
    output:
        REPORT,
    log:
        f"{plan.results}/report.log",
    localrule: True
    conda:
        "../envs/fmseq.yaml"
    params:
        tables=lambda w: [str(path) for path in report_inputs(w)],
    shell:
        "fmseq report --log {log:q}"

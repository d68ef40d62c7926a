"""What a job asks of the cluster, and what it was given.

Only jobs that run a network go to the queue.
"""

PER_GPU = {"cpus_per_task": "cpus_per_gpu", "mem_mb": "mem_mb_per_gpu"}
ALL_CORES = 1024
USUAL_CORES = 8
SIDE_BY_SIDE = 3


def is_small(job):
    """Whether a decode's or a sweep's network is so small that several jobs, a core each, end sooner."""
    recipe = plan.recipe(job.task, job.system)
    return plan.task(job.task).size != "paper" and not (recipe.pretrained or recipe.folder or recipe.init)


def side_by_side(job):
    """The cores of one of a named target's small models, which end sooner side by side than in turn."""
    is_one_of_several = set(plan.targets) & set(plan.config.targets) and plan.task(job.task).size != "paper"
    if not (is_one_of_several and workflow.local_exec) or IN_A_JOB or job.recipe.pretrained:
        return USUAL_CORES
    return min(USUAL_CORES, max(1, workflow.cores // SIDE_BY_SIDE))


def trains_alone(job):
    """A budget in minutes gets the whole machine, except where a small benchmark gives many systems the same one."""
    task = plan.task(job.task)
    return job.recipe.train.minutes and (task.size == "paper" or not task.benchmark)


def threads_of(kind, is_timed=lambda job: False, is_small=lambda job: False, cores=lambda job: USUAL_CORES):
    """A job that times something takes all of this machine's cores. On a cluster, the profile decides."""

    @exit_on_user_error
    def threads(wildcards):
        if not (job := job_of(kind, wildcards)).runs_a_network or is_small(job):
            return 1
        return ALL_CORES if is_timed(job) and workflow.local_exec and not IN_A_JOB else cores(job)

    return threads


def resources_of(name):
    """What the profile gives one rule, for another that does the same kind of work."""
    return {key: each.raw for key, each in workflow.resource_settings.overwrite_resources.get(name, {}).items()}


def sized_to_its_work(rule):
    """Where the profile gives `max_gpus`, ask for as many GPUs as the training can keep busy."""
    profile = resources_of(rule)
    if "max_gpus" not in profile:
        return {}
    given = {name: int(value) for name, value in profile.items() if name in (*PER_GPU.values(), "max_gpus")}

    def times(each):
        return exit_on_user_error(lambda wildcards: each * min(given["max_gpus"], plan.gpus(wildcards.task, wildcards.system)))

    return {"gpu": times(1)} | {name: times(given[key]) for name, key in PER_GPU.items() if key in given}


def allocation(wildcards, resources):
    """A job's resources as flags. Snakemake reruns nothing when a parameter that follows from them changes."""
    nodes = int(resources.get("nodes", 1))
    if nodes > 1 and (not resources.get("mpi") or resources.get("gpu")):
        sys.exit("error: profile: several nodes need `mpi: srun`, and `gres` in place of `gpu`; see docs/cluster.md")
    gres = re.fullmatch(r"gpu(?::.*?)??(?::(\d+))?", resources.get("gres", ""))
    gpus = int(gres[1] or 1) if gres else resources.get("gpu")
    flags = {"gpus": gpus, "nodes": nodes, "time-limit": resources.get("runtime")}
    return [f"--{name}={value}" for name, value in flags.items() if value]

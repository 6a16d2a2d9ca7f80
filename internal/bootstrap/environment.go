package bootstrap

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	rankVariable = "MOESHMEM_RANK"
	sizeVariable = "MOESHMEM_PES"
	jobVariable  = "MOESHMEM_JOB"

	// Slurm numbers its batch, extern and interactive shells from here up, or below zero when signed.
	firstSlurmShellStep = 0xfffffff0
)

// FromEnvironment reads the identity that a launcher left in the environment; found is false if none
// did. Launchers nest, so it tries the innermost first: ours, torchrun, Open MPI, then Slurm.
func FromEnvironment(getenv func(string) string) (id Identity, found bool, err error) {
	defer prefixError(&err)
	env := &environment{get: getenv}
	switch {
	case env.has(rankVariable):
		id = env.identity("moeshmem", rankVariable, sizeVariable, rankVariable)
		id.Job = env.job(jobVariable)
	case env.has("RANK") && env.has("WORLD_SIZE"):
		env.requireOneMachine("LOCAL_WORLD_SIZE", "WORLD_SIZE", "--nnodes=1")
		id = env.identity("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK")
		id.Job = env.job("MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
	case env.has("OMPI_COMM_WORLD_RANK"):
		env.requireOneMachine("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE", "one --host")
		id = env.identity("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK")
		// Version 4's job ids come from a 16-bit hash; its random transport key keeps jobs apart.
		id.Job = env.job(env.firstSet("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"), "OMPI_MCA_orte_precondition_transports")
	case env.inSlurmStep():
		if nodes := env.firstSet("SLURM_STEP_NUM_NODES", "SLURM_NNODES"); env.has(nodes) && env.number(nodes, 1, math.MaxInt32) > 1 {
			env.failf("%s=%s: a job that spans machines is not supported: launch with --nodes=1", nodes, getenv(nodes))
		}
		id = env.identity("srun", "SLURM_PROCID", env.firstSet("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"), "SLURM_LOCALID")
		id.Job = env.job("SLURM_JOB_ID", env.slurmStepVariable())
	default:
		return Identity{}, false, nil
	}
	if env.err != nil {
		return Identity{}, true, env.err
	}
	return id, true, nil
}

// environment reads variables and keeps the first error.
type environment struct {
	get func(string) string
	err error
}

func (e *environment) failf(format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
}

func (e *environment) has(name string) bool { return e.get(name) != "" }

func (e *environment) firstSet(name, fallback string) string {
	if !e.has(name) && e.has(fallback) {
		return fallback
	}
	return name
}

func (e *environment) number(name string, low, high int) int {
	n, err := strconv.Atoi(e.get(name))
	if err != nil || n < low || n > high {
		e.failf("%s=%q is invalid: set it to a whole number from %d to %d", name, e.get(name), low, high)
	}
	return n
}

func (e *environment) identity(launcher, rank, size, localRank string) Identity {
	id := Identity{Launcher: launcher, Size: e.number(size, 1, maxRanks)}
	id.Rank = e.number(rank, 0, id.Size-1)
	id.LocalRank = e.number(e.firstSet(localRank, rank), 0, id.Size-1)
	return id
}

// job joins the values of the variables that tell one job from another. Ours counts under any
// launcher, whose own may be the same for two jobs.
func (e *environment) job(required string, optional ...string) string {
	if !e.has(required) {
		e.failf("%s is not set: give it one value for all ranks, unique to this job", required)
	}
	values := []string{e.get(required)}
	for _, name := range append(optional, jobVariable) {
		if e.has(name) && name != required {
			values = append(values, e.get(name))
		}
	}
	return strings.Join(values, "/")
}

func (e *environment) requireOneMachine(localSize, size, cure string) {
	if !e.has(localSize) {
		return
	}
	all := e.number(size, 1, math.MaxInt32)
	if here := e.number(localSize, 1, all); here < all {
		e.failf("%s=%d but %s=%d: a job that spans machines is not supported: launch with %s", localSize, here, size, all, cure)
	}
}

func (e *environment) slurmStepVariable() string { return e.firstSet("SLURM_STEP_ID", "SLURM_STEPID") }

// inSlurmStep tells srun's tasks from an sbatch or salloc shell, which has a rank and a size but no peers.
func (e *environment) inSlurmStep() bool {
	name := e.slurmStepVariable()
	if !e.has("SLURM_PROCID") || !e.has(name) {
		return false
	}
	step, err := strconv.ParseInt(e.get(name), 10, 64)
	if err != nil {
		e.failf("%s=%q is invalid: leave it as srun set it, or unset it to run alone", name, e.get(name))
		return true
	}
	return step >= 0 && step < firstSlurmShellStep
}

package bootstrap

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	ownVariables   = " MOESHMEM_RANK=1 MOESHMEM_PES=2 MOESHMEM_JOB=j"
	torchVariables = " RANK=2 WORLD_SIZE=4 LOCAL_RANK=2 LOCAL_WORLD_SIZE=4 MASTER_ADDR=node MASTER_PORT=29500" +
		" TORCHELASTIC_RUN_ID=run TORCHELASTIC_RESTART_COUNT=1"
	mpiVariables = " OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=5 OMPI_COMM_WORLD_LOCAL_RANK=1" +
		" OMPI_COMM_WORLD_LOCAL_SIZE=5 PMIX_NAMESPACE=prterun-node-7@1"
	sbatchVariables = " SLURM_JOB_ID=90 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=16 SLURM_NNODES=2"
	srunVariables   = sbatchVariables + " SLURM_STEP_ID=3 SLURM_PROCID=4 SLURM_LOCALID=4 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NUM_NODES=1"
)

// fromAssignments reads an identity from NAME=value words, of which the last wins.
func fromAssignments(assignments string) (Identity, bool, error) {
	values := map[string]string{}
	for word := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return FromEnvironment(func(name string) string { return values[name] })
}

func TestEnvironmentGivesInnermostLauncher(t *testing.T) {
	const openMPI4 = " PMIX_NAMESPACE= OMPI_MCA_ess_base_jobid=77 OMPI_MCA_orte_precondition_transports=key"
	for assignments, want := range map[string]Identity{
		srunVariables + mpiVariables + torchVariables + ownVariables: {1, 2, 1, "j", "moeshmem"},
		srunVariables + mpiVariables + torchVariables:                {2, 4, 2, "29500/node/run/1", "torchrun"},
		srunVariables + mpiVariables:                                 {3, 5, 1, "prterun-node-7@1", "mpirun"},
		srunVariables:                                                {4, 6, 4, "90/3", "srun"},
		mpiVariables + openMPI4:                                      {3, 5, 1, "77/key", "mpirun"},
		"RANK=1 WORLD_SIZE=2 MASTER_PORT=1 MOESHMEM_JOB=j":           {1, 2, 1, "1/j", "torchrun"},
		"RANK=1 WORLD_SIZE=2 MASTER_PORT=1":                          {1, 2, 1, "1", "torchrun"},
		sbatchVariables + " SLURM_STEPID=0 SLURM_NNODES=1":           {0, 16, 0, "90/0", "srun"},
	} {
		id, found, err := fromAssignments(assignments)
		require.NoError(t, err, assignments)
		require.True(t, found, assignments)
		require.Equal(t, want, id)
	}
}

func TestEnvironmentWithoutLaunch(t *testing.T) {
	for _, assignments := range []string{
		"", "RANK=1", "MOESHMEM_PES=8", sbatchVariables,
		sbatchVariables + " SLURM_STEP_ID=4294967290", sbatchVariables + " SLURM_STEP_ID=-6",
	} {
		_, found, err := fromAssignments(assignments)
		require.NoError(t, err, assignments)
		require.False(t, found, assignments)
	}
}

func TestEnvironmentErrorsNameVariableAndCure(t *testing.T) {
	for assignments, want := range map[string]string{
		ownVariables + " MOESHMEM_RANK=x":         `MOESHMEM_RANK="x".*0 to 1`,
		ownVariables + " MOESHMEM_RANK=2":         `MOESHMEM_RANK="2".*0 to 1`,
		ownVariables + " MOESHMEM_PES=":           `MOESHMEM_PES="".*1 to 64`,
		ownVariables + " MOESHMEM_PES=65":         `MOESHMEM_PES="65".*1 to 64`,
		ownVariables + " MOESHMEM_JOB=":           `MOESHMEM_JOB is not set`,
		torchVariables + " LOCAL_RANK=-1":         `LOCAL_RANK="-1".*0 to 3`,
		torchVariables + " MASTER_PORT=":          `MASTER_PORT is not set`,
		torchVariables + " WORLD_SIZE=128":        `LOCAL_WORLD_SIZE=4 but WORLD_SIZE=128.*--nnodes=1`,
		mpiVariables + " OMPI_COMM_WORLD_SIZE=10": `LOCAL_SIZE=5 but OMPI_COMM_WORLD_SIZE=10.*--host`,
		srunVariables + " SLURM_STEP_NUM_NODES=2": `SLURM_STEP_NUM_NODES=2.*--nodes=1`,
		srunVariables + " SLURM_STEP_ID=x":        `SLURM_STEP_ID="x".*unset`,
	} {
		_, _, err := fromAssignments(assignments)
		requireMatch(t, want, err)
	}
}

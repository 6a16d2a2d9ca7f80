package bootstrap

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	secret         = " MOESHMEM_JOB=5f0c1e9a7b3d4286"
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
		srunVariables + mpiVariables + torchVariables + ownVariables: {1, 2, 1, "j", "moeshmem", "", nil},
		srunVariables + mpiVariables + torchVariables:                {2, 4, 2, "29500/node/run/1", "torchrun", "", nil},
		srunVariables + mpiVariables:                                 {3, 5, 1, "prterun-node-7@1", "mpirun", "", nil},
		srunVariables:                                                {4, 6, 4, "90/3", "srun", "", nil},
		mpiVariables + openMPI4:                                      {3, 5, 1, "77/key", "mpirun", "", nil},
		"RANK=1 WORLD_SIZE=2 MASTER_PORT=1 MOESHMEM_JOB=j":           {1, 2, 1, "1/j", "torchrun", "", nil},
		"RANK=1 WORLD_SIZE=2 MASTER_PORT=1":                          {1, 2, 1, "1", "torchrun", "", nil},
		sbatchVariables + " SLURM_STEPID=0 SLURM_NNODES=1":           {0, 16, 0, "90/0", "srun", "", nil},
	} {
		id, found, err := fromAssignments(assignments)
		require.NoError(t, err, assignments)
		require.True(t, found, assignments)
		require.Equal(t, want, id)
	}
}

func TestEnvironmentSaysWhereRankZeroListens(t *testing.T) {
	const twoTorchruns, twoMPIHosts, twoSlurmNodes = " WORLD_SIZE=8", " OMPI_COMM_WORLD_SIZE=10", " SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST="
	for assignments, want := range map[string]string{
		torchVariables + " MOESHMEM_ADDRESS=a":                      "",
		ownVariables + " MOESHMEM_ADDRESS=a:7":                      "a:7",
		ownVariables + " MOESHMEM_ADDRESS=[fd00::1]:7":              "[fd00::1]:7",
		ownVariables + " MOESHMEM_ADDRESS=fd00::1":                  "[fd00::1]:" + defaultPort(""),
		torchVariables + twoTorchruns:                               "node:" + defaultPort("29500"),
		torchVariables + " LOCAL_WORLD_SIZE= MOESHMEM_ADDRESS=a:7":  "a:7",
		mpiVariables + twoMPIHosts + " MASTER_ADDR=m":               "m:" + defaultPort("prterun-node-7@1"),
		mpiVariables + twoMPIHosts + " MOESHMEM_ADDRESS=a:7":        "a:7",
		srunVariables + twoSlurmNodes + "a,b":                       "a:" + defaultPort("90.3"),
		srunVariables + twoSlurmNodes + "r[1,3]-n[07-09,12],login1": "r1-n07:" + defaultPort("90.3"),
	} {
		id, _, err := fromAssignments(assignments + secret)
		require.NoError(t, err, assignments)
		require.Equal(t, want, id.Address, assignments)
	}
	here, _, _ := fromAssignments(torchVariables + twoTorchruns + secret)
	there, _, _ := fromAssignments(torchVariables + twoTorchruns + secret + " MASTER_ADDR=node.example TORCHELASTIC_RESTART_COUNT=0")
	require.NotEmpty(t, here.Job)
	require.Equal(t, here.Job, there.Job)
}

func TestAJobThatOtherMachinesCanReachNeedsASecret(t *testing.T) {
	for _, launcher := range []string{
		ownVariables + " MOESHMEM_ADDRESS=a", torchVariables + " WORLD_SIZE=8", mpiVariables + " OMPI_COMM_WORLD_SIZE=10 MASTER_ADDR=m",
		srunVariables + " SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=a,b",
	} {
		for value, fault := range map[string]string{"": "is not set", "my-job": "has only 6 characters", strings.Repeat("ab", 20): "only repeats"} {
			_, _, err := fromAssignments(launcher + " MOESHMEM_JOB=" + value)
			requireMatch(t, "MOESHMEM_JOB "+fault, err)
		}
		_, _, err := fromAssignments(launcher + " MOESHMEM_JOB=my-job MOESHMEM_ADDRESS=localhost")
		require.NoError(t, err)
	}
	// An elastic job may start on one host, and open a port only for joiners.
	t.Setenv(jobVariable, "my-job")
	_, err := RunningJob(Identity{Job: "my-job"}, "").Listen(t.Context(), 0, &Hosts{Bind: "192.0.2.1"})
	requireMatch(t, `export MOESHMEM_JOB=\$\(openssl rand`, err)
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
		ownVariables + " MOESHMEM_RANK=x":            `MOESHMEM_RANK="x".*0 to 1`,
		ownVariables + " MOESHMEM_RANK=2":            `MOESHMEM_RANK="2".*0 to 1`,
		ownVariables + " MOESHMEM_PES=":              `MOESHMEM_PES="".*1 to 256`,
		ownVariables + " MOESHMEM_PES=257":           `MOESHMEM_PES="257".*1 to 256`,
		ownVariables + " MOESHMEM_JOB=":              `MOESHMEM_JOB is not set`,
		torchVariables + " LOCAL_RANK=-1":            `LOCAL_RANK="-1".*0 to 3`,
		torchVariables + " MASTER_PORT=":             `MASTER_PORT is not set`,
		mpiVariables + " OMPI_COMM_WORLD_SIZE=10":    `spans machines, but MOESHMEM_ADDRESS is not set.*-x MOESHMEM_ADDRESS=`,
		ownVariables + " MOESHMEM_ADDRESS=a:b":       `MOESHMEM_ADDRESS="a:b".*host:port`,
		ownVariables + " MOESHMEM_ADDRESS=a:0":       `MOESHMEM_ADDRESS="a:0".*host:port`,
		ownVariables + " MOESHMEM_ADDRESS=a,b":       `MOESHMEM_ADDRESS="a,b".*host:port`,
		ownVariables + " MOESHMEM_ADDRESS=0.0.0.0":   `MOESHMEM_ADDRESS="0.0.0.0".*rank 0's machine`,
		ownVariables + " MOESHMEM_ADDRESS=tcp://a:1": `MOESHMEM_ADDRESS="tcp://a:1".*host:port`,
		srunVariables + " SLURM_STEP_ID=x":           `SLURM_STEP_ID="x".*unset`,
	} {
		_, _, err := fromAssignments(assignments)
		requireMatch(t, want, err)
	}
}

// payloadOf returns what a rank would give to the all-gather.
func payloadOf(t *testing.T, rank, size int) (payload []byte) {
	_, err := FromAllGather(rank, size, func(mine []byte) ([][]byte, error) {
		payload = mine
		return nil, io.EOF
	})
	require.ErrorIs(t, err, io.EOF)
	return payload
}

func TestFromAllGatherSharesRankZerosJob(t *testing.T) {
	newJob := func() string {
		var first []byte
		root, err := FromAllGather(0, 2, func(mine []byte) ([][]byte, error) {
			first = mine
			return [][]byte{mine, payloadOf(t, 1, 2)}, nil
		})
		require.NoError(t, err)
		other, err := FromAllGather(1, 2, func(mine []byte) ([][]byte, error) { return [][]byte{first, mine}, nil })
		require.NoError(t, err)
		require.Equal(t, Identity{1, 2, 1, root.Job, "all-gather", "", nil}, other)
		return root.Job
	}
	require.NotEqual(t, newJob(), newJob())
}

func TestFromAllGatherChecksTheReply(t *testing.T) {
	zero, one := payloadOf(t, 0, 2), payloadOf(t, 1, 2)
	for want, reply := range map[string][][]byte{
		"1 entries for 2 ranks":                       {zero},
		"entry 1 has 3 bytes":                         {zero, one[:3]},
		"entry 1 has 105 bytes":                       {zero, append(one, 0)},
		"entry 0 came from rank 1":                    {one, zero},
		"rank 1 expects 3 ranks but rank 0 expects 2": {zero, payloadOf(t, 1, 3)},
	} {
		_, err := FromAllGather(0, 2, func([]byte) ([][]byte, error) { return reply, nil })
		requireMatch(t, want, err)
	}
	_, err := FromAllGather(2, 2, nil)
	requireMatch(t, "rank 2 is outside", err)
	_, err = FromAllGather(0, 2, nil)
	requireMatch(t, "is nil", err)
}

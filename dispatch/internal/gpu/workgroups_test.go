package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

var (
	h200      = &hip.Device{Vendor: hip.NVIDIA, Arch: "sm_90", Units: 132}
	b200      = &hip.Device{Vendor: hip.NVIDIA, Arch: "sm_100", Units: 148}
	mi300x    = &hip.Device{Vendor: hip.AMD, Arch: "gfx942", Units: 304}
	mi355x    = &hip.Device{Vendor: hip.AMD, Arch: "gfx950", Units: 256}
	partition = &hip.Device{Vendor: hip.AMD, Arch: "gfx942", Units: 38}
)

func inOneProcess(d *hip.Device, pes int) *endpoint.Program {
	return &endpoint.Program{Device: d, Sharers: pes, Locals: pes}
}

func inProcesses(d *hip.Device, pes int) *endpoint.Program {
	return &endpoint.Program{Device: d, Sharers: pes, Locals: 1}
}

func TestWorkgroupsSuitTheGPUAndThoseWhoShareIt(t *testing.T) {
	for name, c := range map[string]struct {
		gpu              *endpoint.Program
		number, lanes    int
		variable         string
		limit            int
		waiting, working int
	}{
		"own Hopper":            {gpu: inOneProcess(h200, 1), waiting: 32, working: 32},
		"own Hopper, 8 lanes":   {gpu: inOneProcess(h200, 1), lanes: 8, waiting: 16, working: 32},
		"own Blackwell":         {gpu: inOneProcess(b200, 1), waiting: 64, working: 64},
		"own MI300X":            {gpu: inOneProcess(mi300x, 1), waiting: 80, working: 80},
		"own MI355X, 2 lanes":   {gpu: inOneProcess(mi355x, 1), lanes: 2, waiting: 80, working: 80},
		"own partition":         {gpu: inOneProcess(partition, 1), lanes: 2, waiting: 19, working: 38},
		"more lanes than units": {gpu: inOneProcess(partition, 1), lanes: 64, waiting: 1, working: 38},

		"2 in a process":          {gpu: inOneProcess(h200, 2), waiting: 16, working: 32},
		"8 in a process":          {gpu: inOneProcess(h200, 8), waiting: 16, working: 16},
		"8 in a process, 2 lanes": {gpu: inOneProcess(h200, 8), lanes: 2, waiting: 8, working: 16},
		"2 processes":             {gpu: inProcesses(h200, 2), waiting: 16, working: 32},
		"6 processes":             {gpu: inProcesses(h200, 6), waiting: 13, working: 22},
		"8 processes":             {gpu: inProcesses(h200, 8), waiting: 9, working: 16},
		"8 processes, 2 lanes":    {gpu: inProcesses(h200, 8), lanes: 2, waiting: 8, working: 16},

		"a number":                 {gpu: inOneProcess(h200, 1), number: 100, waiting: 100, working: 100},
		"a number for processes":   {gpu: inProcesses(h200, 8), number: 16, waiting: 16, working: 16},
		"the variable":             {gpu: inOneProcess(mi300x, 1), variable: " 128 ", waiting: 128, working: 128},
		"the variable at 0":        {gpu: inOneProcess(h200, 1), variable: "0", waiting: 32, working: 32},
		"a number and variable":    {gpu: inOneProcess(h200, 1), number: 3, variable: "64", waiting: 3, working: 3},
		"a lower limit":            {gpu: inOneProcess(h200, 1), limit: 2, waiting: 2, working: 2},
		"a higher limit":           {gpu: inOneProcess(h200, 1), limit: 64, waiting: 64, working: 64},
		"a limit above the room":   {gpu: inOneProcess(h200, 1), lanes: 2, limit: 999, waiting: 66, working: 132},
		"a limit above the most":   {gpu: inOneProcess(mi300x, 1), limit: 999, waiting: 256, working: 256},
		"a limit for processes":    {gpu: inProcesses(h200, 8), limit: 20, waiting: 9, working: 16},
		"a limit above a number":   {gpu: inOneProcess(h200, 1), number: 8, limit: 20, waiting: 8, working: 8},
		"a limit below a variable": {gpu: inOneProcess(h200, 1), variable: "8", limit: 5, waiting: 5, working: 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(workgroupsVariable, c.variable)
			var w Workgroups
			require.NoError(t, w.Choose(c.number, max(c.lanes, 1), c.gpu))
			w.Limit(1)
			w.Limit(c.limit)
			require.Equal(t, []int{c.waiting, c.working}, []int{w.waiting(), w.working()})
		})
	}
}

func TestUnusableWorkgroupsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		pes            int
		variable, want string
	}{
		{1, "many", `MOESHMEM_WORKGROUPS is "many": use 1 to 256`},
		{1, "-1", `MOESHMEM_WORKGROUPS is "-1"`},
		{1, "257", `MOESHMEM_WORKGROUPS is "257"`},
		{1, "39", "MOESHMEM_WORKGROUPS is 39, but the GPU holds 38 workgroups"},
		{2, "20", "lower MOESHMEM_WORKGROUPS to 19"},
		{39, "", "39 PEs share a GPU that holds only 38 workgroups"},
	} {
		t.Setenv(workgroupsVariable, c.variable)
		require.ErrorContains(t, new(Workgroups).Choose(0, 1, inOneProcess(partition, c.pes)), c.want)
	}
}

func TestTheExpertsKeepHalfOfTheGPU(t *testing.T) {
	for name, c := range map[string]struct {
		gpu                          *endpoint.Program
		number, lanes, limit, beside int
	}{
		"the default":     {gpu: inOneProcess(h200, 1), beside: 16},
		"a low limit":     {gpu: inOneProcess(h200, 1), limit: 20, beside: 20},
		"a limit of all":  {gpu: inOneProcess(h200, 1), limit: 132, beside: 66},
		"a number of all": {gpu: inOneProcess(h200, 1), number: 132, beside: 66},
		"two lanes":       {gpu: inOneProcess(h200, 1), lanes: 2, limit: 999, beside: 33},
		"a shared GPU":    {gpu: inOneProcess(h200, 8), number: 16, beside: 8},
		"a lane for each": {gpu: inOneProcess(partition, 1), lanes: 38, limit: 9, beside: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(workgroupsVariable, "")
			var w Workgroups
			require.NoError(t, w.Choose(c.number, max(c.lanes, 1), c.gpu))
			w.Limit(c.limit)
			require.Equal(t, c.beside, w.Beside(false))
		})
	}
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/moeshmem/moeshmem/internal/tools/soak"
)

// resources is what a process holds.
type resources struct{ residentMiB, descriptors, goroutines int }

// resources measures them between barriers, while no PE is working.
func (j *job) resources() (h resources, err error) {
	if err := j.pe.Barrier(); err != nil {
		return h, err
	}
	debug.FreeOSMemory()
	statm, statmErr := os.ReadFile("/proc/self/statm")
	var mapped, resident int
	_, scanErr := fmt.Sscan(string(statm), &mapped, &resident)
	// PEs that are goroutines would count each other's reads.
	for pe := range j.pe.Size() {
		if err = cmp.Or(err, j.pe.Barrier()); pe == j.me {
			descriptors, readErr := os.ReadDir("/proc/self/fd")
			h, err = resources{resident * os.Getpagesize() >> 20, len(descriptors), runtime.NumGoroutine()}, cmp.Or(err, readErr)
		}
	}
	return h, cmp.Or(err, statmErr, scanErr, j.pe.Barrier())
}

// runSoak runs the soak, and fails if the process holds more at the end than after the warm-up.
func runSoak(j *job) error {
	const mostPerRun, leastRuns, warmRuns, slackMiB = 1000, 8, 4, 32
	if _, why := j.pe.Backend(); j.me == 0 {
		j.report.title = fmt.Sprintf("soak on %d PEs; %s; seed %d; mean of %d rounds", j.pe.Size(), why, j.seed, j.rounds)
	}
	// The heap's pages count only once they have been touched.
	heap, err := j.pe.Malloc(soak.HeapBytes(j.pe.Size()))
	if err = cmp.Or(err, j.fill(heap, 0), j.pe.Free(heap)); err != nil {
		return err
	}
	s, err := soak.New(j.pe, j.seed, j.Exchange.Workgroups)
	for number := 0; err == nil && number < warmRuns; number++ {
		err = s.Run(number, j.warmup)
	}
	if err != nil {
		return err
	}
	traffic, trafficErr := j.counters()
	before, err := j.resources()
	err = cmp.Or(err, trafficErr)
	start, each := time.Now(), max(1, min(mostPerRun, j.rounds/leastRuns))
	for done := 0; err == nil && done < j.rounds; done += each {
		err = s.Run(warmRuns+done/each, min(each, j.rounds-done))
	}
	if err != nil {
		return err
	}
	us := float64(time.Since(start).Nanoseconds()) / 1e3 / float64(j.rounds)
	wrong, wrongErr := s.Wrong()
	after, err := j.resources()
	if err = cmp.Or(wrongErr, err, s.Close()); err != nil {
		return err
	}
	change := fmt.Sprintf("%d to %d MiB resident, %d to %d descriptors, %d to %d goroutines",
		before.residentMiB, after.residentMiB, before.descriptors, after.descriptors, before.goroutines, after.goroutines)
	if err := j.record(result{US: us, Wrong: int64(wrong), Settings: change}, traffic); err != nil {
		return err
	}
	if after.residentMiB > before.residentMiB+slackMiB || after.descriptors > before.descriptors || after.goroutines > before.goroutines {
		return fmt.Errorf("the soak leaked: %s", change)
	}
	return nil
}

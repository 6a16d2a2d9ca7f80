// Command kernel launches a kernel of its own, src/relay.cpp, which makes one-sided calls.
// launch.cu does the same through the C library.
//
//	go run ./examples/kernel [OBJECT]
//
// OBJECT is PTX or an AMD code object, in place of the one that clang built. docs/shmem.md has the commands.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects/*.ptx objects/*.co
var objects embed.FS

// These and relayArgs are as in src/relay.cpp.
const threads, words = 256, 8 * 32768

type relayArgs struct {
	Context            shmem.KernelContext
	Made, Inbox, Count hip.Ptr
}

func main() {
	if err := run(shmem.Config{PEs: 2, Backend: shmem.GPU}, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("each PE has the other's chunks")
}

func run(config shmem.Config, paths []string) error {
	return shmem.Run(context.Background(), config, func(pe *shmem.PE) error {
		module, err := load(pe.Device(), paths)
		if err != nil {
			return err
		}
		// Loading and unloading wait for every kernel of the process, so barriers keep them apart.
		return errors.Join(relay(pe, module), pe.Barrier(), module.Close())
	})
}

func load(device *hip.Device, paths []string) (*hip.Module, error) {
	image, err := objects.ReadFile("objects/relay.sm_90.ptx")
	if len(paths) > 0 {
		image, err = os.ReadFile(paths[0])
	} else if device.Vendor == hip.AMD {
		image, err = objects.ReadFile("objects/relay." + device.Arch + ".co")
	}
	if err != nil {
		return nil, err
	}
	return device.Load(image)
}

func relay(pe *shmem.PE, module *hip.Module) error {
	kernel, kernelErr := module.Kernel("relay", threads, 0)
	context, contextErr := pe.KernelContext()
	made, madeErr := pe.Alloc(4 * words)
	inbox, inboxErr := pe.Malloc(4 * words)
	count, countErr := pe.Calloc(8) // ends in a barrier, so every PE has loaded its kernel
	if err := errors.Join(kernelErr, contextErr, madeErr, inboxErr, countErr); err != nil {
		return err
	}

	call := hip.NewCall[relayArgs](kernel)
	*call.Args = relayArgs{context, made.DevicePtr(), inbox.DevicePtr(), count.DevicePtr()}
	got := make([]uint32, words)
	if err := errors.Join(call.Launch(pe.Stream(), 1), pe.Quiet(), pe.Copy(shmem.HostBuffer(got), inbox)); err != nil {
		return err
	}
	previous := (pe.Rank() + pe.Size() - 1) % pe.Size()
	for i, word := range got {
		if want := uint32(i*i + previous); word != want {
			return fmt.Errorf("word %d is %d, not %d", i, word, want)
		}
	}
	return nil
}

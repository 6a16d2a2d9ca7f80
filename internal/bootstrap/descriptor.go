package bootstrap

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// withDescriptor lends out a descriptor. Unlike File.Fd, it leaves the blocking mode alone.
func withDescriptor(owner syscall.Conn, use func(fd int) error) error {
	raw, err := owner.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) }); controlErr != nil {
		return controlErr
	}
	return err
}

func duplicate(file *os.File) (copied int, err error) {
	err = withDescriptor(file, func(fd int) (err error) {
		copied, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return copied, err
}

// parseRights returns the descriptors in control data that the kernel wrote.
func parseRights(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	return fds
}

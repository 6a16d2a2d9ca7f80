package shm

import (
	"os"

	"golang.org/x/sys/unix"
)

// Lock takes a shared lock on one byte of a file. It lasts until this process ends, or closes any descriptor of the file.
func Lock(file *os.File, offset int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1})
}

// LockHolder returns another process that has locked a byte, if there is one.
func LockHolder(file *os.File, offset int64) (pid int, held bool) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	held = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
	return int(lock.Pid), held
}

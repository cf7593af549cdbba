package adaptpool

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

const canShareMemory = true

// checkOwner fails unless conn's peer is the user who owns path. That may be a tunnel's or a proxy's,
// in a folder where anyone can listen beside it.
func checkOwner(conn *net.UnixConn, path string) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	var file unix.Stat_t
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err = errors.Join(err, controlErr, unix.Stat(path, &file)); err == nil && peer.Uid != file.Uid {
		return unix.EPERM
	}
	return err
}

// region is a mapped memfd, sealed as the server requires.
type region struct {
	fd     int
	memory []byte
}

func newRegion(size int) (*region, error) {
	fd, err := unix.MemfdCreate("adaptpool", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	r := &region{fd: fd}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err == nil {
		r.memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return r, nil
}

// sendWith writes a message with the region's descriptor.
func (r *region) sendWith(conn *net.UnixConn, message []byte) error {
	_, _, err := conn.WriteMsgUnix(message, unix.UnixRights(r.fd), nil)
	return err
}

// allocatePages has this process, and not the server, charged for the memory.
func (r *region) allocatePages() error {
	for {
		if err := unix.Fallocate(r.fd, 0, 0, int64(len(r.memory))); err != unix.EINTR {
			return err
		}
	}
}

func (r *region) close() error {
	return errors.Join(unix.Munmap(r.memory), unix.Close(r.fd))
}

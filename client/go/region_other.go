//go:build !linux

package adaptpool

import (
	"errors"
	"net"
)

const canShareMemory = false

type region struct{ memory []byte }

func checkOwner(*net.UnixConn, string) error         { return errors.ErrUnsupported }
func newRegion(int) (*region, error)                 { return nil, errors.ErrUnsupported }
func (*region) sendWith(*net.UnixConn, []byte) error { return errors.ErrUnsupported }
func (*region) allocatePages() error                 { return errors.ErrUnsupported }
func (*region) close() error                         { return errors.ErrUnsupported }

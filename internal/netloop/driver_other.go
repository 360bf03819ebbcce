//go:build !linux

package netloop

import (
	"fmt"
	"syscall"
)

// Other kernels accept SO_REUSEPORT but do not spread connections with it.
const reusePortBalances = false

func newDriver(l *Loop, opts Options) (driver, error) {
	if opts.Driver != Auto && opts.Driver != Portable && opts.Driver != "" {
		return nil, fmt.Errorf("driver %q needs Linux", opts.Driver)
	}
	return newPortable(l, opts), nil
}

func reusePort(string, string, syscall.RawConn) error { return nil }

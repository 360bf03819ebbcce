//go:build !linux

package netloop

import (
	"runtime"
	"syscall"
	"time"
)

func limitRetransmission(fd int, limit time.Duration) {
	const tcpRxtConnDropTime = 0x80
	if runtime.GOOS == "darwin" {
		_ = syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, tcpRxtConnDropTime, int(limit.Seconds()))
	}
}

// Only Linux needs a sendWatch. The timeout of macOS covers retransmissions, and not a peer that is slow to read.
type sendWatch struct{}

func newSendWatch(*Conn, time.Duration) *sendWatch { return nil }

func (*sendWatch) start() {}
func (*sendWatch) stop()  {}

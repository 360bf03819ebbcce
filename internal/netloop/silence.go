package netloop

import (
	"net"
	"strings"
	"syscall"
	"time"
)

// A machine that vanishes closes no connection, and TCP would go on trying for a quarter of an hour. So a dialled
// connection ends once its peer's kernel has acknowledged nothing for a few seconds. A kernel acknowledges however
// busy its program is, so a slow answer is never cut off. Three things enforce the limit:
//
//   - Keep-alive probes, while everything that was sent has been acknowledged.
//   - The kernel's own timeout, while something has not.
//   - On Linux a sendWatch, while bytes wait for the peer to make room for them.
const (
	silentConnectTimeouts = 3 // the limit, in connect timeouts
	minSilenceLimit       = 3 * time.Second
)

func silenceLimit(connectTimeout time.Duration) time.Duration {
	return max(silentConnectTimeouts*connectTimeout, minSilenceLimit)
}

// Dialer makes connections that end when their peer falls silent. Outside a loop it suits only short requests,
// because Linux also ends a connection whose peer leaves its receive buffer full for that long.
func Dialer(connectTimeout time.Duration) *net.Dialer {
	limit := silenceLimit(connectTimeout)
	const probes = 6 // they take the last two thirds of the limit
	return &net.Dialer{
		Timeout:         connectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: limit / 3, Interval: limit * 2 / 3 / probes, Count: probes},
		Control: func(network, _ string, raw syscall.RawConn) error {
			if !strings.HasPrefix(network, "tcp") {
				return nil
			}
			return raw.Control(func(fd uintptr) { limitRetransmission(int(fd), limit) })
		},
	}
}

package command

import (
	"fmt"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

func startMonitor(c *Call) error {
	if len(c.client.subscriptions[monitorKind]) == 0 { // Redis does not reply to a second MONITOR.
		c.srv.channels.add(monitorKind, "", c.client)
		c.OK()
	}
	return nil
}

func appendQuoted(dst, text []byte) []byte {
	const hexDigits = "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range text {
		if i := strings.IndexByte("\\\"\n\r\t\a\b", c); i >= 0 {
			dst = append(dst, '\\', `\"nrtab`[i])
		} else if c < ' ' || c > '~' {
			dst = append(dst, '\\', 'x', hexDigits[c>>4], hexDigits[c&0xF])
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// monitor shows a command to the clients that sent MONITOR.
func (c *Call) monitor(cmd *command, args [][]byte) {
	if c.retrying || c.client.link == nil {
		return
	}
	ch := &c.srv.channels
	ch.RLock()
	defer ch.RUnlock()
	monitors := ch.subscribers[monitorKind][""]
	if totalBytes(args) > MaxBacklog {
		disconnect(monitors)
		return
	}
	from, _ := c.client.link.Addrs()
	if c.inScript {
		from = "lua"
	}
	now := time.Now()
	line := fmt.Appendf(nil, "%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, c.tx.DB, from)
	for _, arg := range visibleArgs(cmd, args) {
		line = appendQuoted(append(line, ' '), arg)
	}
	var w resp.Writer
	w.Status(string(line))
	for client := range monitors {
		client.deliver(w.B)
	}
}

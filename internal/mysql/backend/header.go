package backend

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ReadHeader starts a result, and reads its columns into header, which must be empty. If it stays empty, the result
// had no columns and has ended.
func (c *Conn) ReadHeader(t *netloop.Task, header *reply.Header, renames reply.Renames) error {
	columns, err := c.ReadHead(t)
	for range columns {
		definition, err := c.ReadPacket(t)
		if err != nil {
			return err
		}
		if err := header.Add(definition, renames, c.Capabilities); err != nil {
			return c.fail(err)
		}
	}
	return err
}

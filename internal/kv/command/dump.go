package command

import (
	"errors"
	"math"
	"time"

	"github.com/carpooldb/carpool/internal/kv/rdb"
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

var dumpCommands = []command{
	{name: "dump", arity: 2, keys: firstArg, run: dump},
	{name: "restore", arity: -4, flags: writes | grows, keys: firstArg, run: restore},
}

func dump(c *Call) error {
	if item, found := c.get(c.args[1]); found {
		c.Bulk(rdb.Dump(item))
	} else {
		c.Null()
	}
	return nil
}

type restoreOptions struct {
	replace, absolute bool
	usage             store.Usage // A field is negative if its option was not given.
}

func (c *Call) restoreOptions() (restoreOptions, error) {
	o := restoreOptions{usage: store.Usage{Idle: -1, Count: -1}}
	for i := 4; i < len(c.args); i++ {
		switch hasValue := i+1 < len(c.args); {
		case c.is(i, "replace"):
			o.replace = true
		case c.is(i, "absttl"):
			o.absolute = true
		case c.is(i, "idletime") && hasValue && o.usage.Count < 0:
			i++
			seconds, err := c.restoreNumber(i, math.MaxInt64, "Invalid IDLETIME value, must be >= 0")
			if err != nil {
				return o, err
			}
			o.usage.Idle = time.Duration(min(seconds, math.MaxInt32)) * time.Second
		case c.is(i, "freq") && hasValue && o.usage.Idle < 0:
			i++
			count, err := c.restoreNumber(i, math.MaxUint8, "Invalid FREQ value, must be >= 0 and <= 255")
			if err != nil {
				return o, err
			}
			o.usage.Count = int(count)
		default:
			return o, errSyntax
		}
	}
	return o, nil
}

func (c *Call) restoreNumber(i int, most int64, outOfRange string) (int64, error) {
	n, err := c.intArg(i)
	if err == nil && (n < 0 || n > most) {
		return 0, errorf("%s", outOfRange)
	}
	return n, err
}

func restore(c *Call) error {
	key, payload := c.args[1], c.args[3]
	o, err := c.restoreOptions()
	if err != nil {
		return err
	}
	if _, found := c.get(key); found && !o.replace {
		return resp.Error("BUSYKEY Target key name already exists.")
	}
	ttl, err := c.restoreNumber(2, math.MaxInt64, "Invalid TTL value, must be >= 0")
	if err != nil {
		return err
	}
	item, err := rdb.Restore(payload, c.headroom())
	switch {
	case errors.Is(err, rdb.ErrChecksum):
		return errorf("DUMP payload version or checksum are wrong")
	case errors.Is(err, rdb.ErrUnsupported), errors.Is(err, rdb.ErrTooLarge):
		return errorf("Bad data format: %v", err)
	case err != nil:
		return errorf("Bad data format")
	}
	item.ExpiresAt = ttl
	if ttl != 0 && !o.absolute {
		item.ExpiresAt = min(ttl, math.MaxInt64-c.tx.Now) + c.tx.Now
	}
	c.OK()
	if ttl != 0 && item.ExpiresAt <= c.tx.Now {
		if c.remove(key) {
			c.propagate("DEL", key)
		}
		return nil
	}
	c.tx.Delete(key) // The restored key then counts as new.
	c.put(key, item)
	c.restoreUsage(key, o.usage)
	c.changed(key, genericEvents, "restore")
	c.propagate("RESTORE", key, item.ExpiresAt, payload, "REPLACE", "ABSTTL")
	return nil
}

// restoreUsage sets a key's access count under an LFU policy, and otherwise its idle time. A negative value is skipped.
func (c *Call) restoreUsage(key []byte, usage store.Usage) {
	if counts := c.tx.CountsUses.Load(); counts && usage.Count >= 0 || !counts && usage.Idle >= 0 {
		c.tx.SetUsage(key, usage)
	}
}

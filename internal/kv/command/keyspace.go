package command

import (
	"github.com/carpooldb/carpool/internal/kv/store"
)

// get counts a hit or a miss, unless the command writes.
func (c *Call) get(key []byte) (store.Item, bool) {
	item, found := c.tx.Get(key)
	switch {
	case c.tx.Writing:
	case found:
		c.counters.hits.Add(1)
	default:
		c.counters.misses.Add(1)
		c.notify(missEvents, "keymiss", c.tx.DB, key)
	}
	return item, found
}

// peek counts no use, hit or miss.
func (c *Call) peek(key []byte) (store.Item, bool) {
	item, _, found := c.tx.Peek(key)
	return item, found
}

// getString returns bytes that are valid until the command ends or writes that key.
func (c *Call) getString(key []byte) (text []byte, found bool, err error) {
	item, found := c.get(key)
	if item.Object != nil {
		return nil, false, errWrongType
	}
	return item.String, found, nil
}

// object returns the zero T, a nil pointer, for a missing key. Only a command that writes may change it.
func object[T store.Object](c *Call, key []byte) (T, error) {
	item, found := c.get(key)
	value, ok := item.Object.(T)
	if found && !ok {
		return value, errWrongType
	}
	return value, nil
}

// objectOrNew stores an empty one under a missing key, so changed must follow.
func objectOrNew[T store.Object](c *Call, key []byte, empty func() T) (T, error) {
	item, found := c.get(key)
	value, ok := item.Object.(T)
	switch {
	case !found:
		value = empty()
		c.put(key, store.Item{Object: value})
	case !ok:
		return value, errWrongType
	}
	return value, nil
}

// put replaces a key's value and expiry. changed must follow.
func (c *Call) put(key []byte, item store.Item) {
	if c.tx.Put(key, item) {
		c.notify(newEvents, "new", c.tx.DB, key)
	}
}

// grow returns a string's own bytes to change, padded with zeros to length. The key must not have another type.
func (c *Call) grow(key []byte, length int) []byte {
	text, added := c.tx.Grow(key, length)
	if added {
		c.notify(newEvents, "new", c.tx.DB, key)
	}
	return text
}

// changed must follow every change of a key. It tells those who watch, wait or subscribe, has the command
// logged, accounts for memory, and deletes a collection that is now empty, unless that is a stream.
func (c *Call) changed(key []byte, class events, event string) {
	c.touched(key, class, event)
	if class == stringEvents {
		return
	}
	if o := c.tx.Measure(key); o != nil && o.Len() == 0 && o.Type() != store.Stream {
		c.tx.Delete(key)
		c.notify(genericEvents, "del", c.tx.DB, key)
	}
}

// touched is changed for a key that is gone, or whose value is as it was. An empty event is not published.
func (c *Call) touched(key []byte, class events, event string) {
	c.markDirty()
	if c.signal(c.tx.DB, key); event != "" {
		c.notify(class, event, c.tx.DB, key)
	}
}

// markDirty has the command logged.
func (c *Call) markDirty() {
	c.dirty, c.wrote = true, true
	c.counters.changes.Add(1)
}

// remove deletes a key if it exists, as DEL does.
func (c *Call) remove(key []byte) bool {
	found := c.tx.Delete(key)
	if found {
		c.touched(key, genericEvents, "del")
	}
	return found
}

// storeResult is how SUNIONSTORE and its kind end: an empty result deletes the key.
func (c *Call) storeResult(key []byte, result store.Object, class events, event string) {
	if result.Len() == 0 {
		c.remove(key)
		return
	}
	c.put(key, store.Item{Object: result})
	c.changed(key, class, event)
}

func (c *Call) expired(db int, key []byte) {
	c.counters.expired.Add(1)
	c.dropped(db, key, expiredEvents, "expired")
}

// dropped records a deletion that no client asked for.
func (c *Call) dropped(db int, key []byte, class events, event string) {
	c.record(db, [][]byte{[]byte("DEL"), key})
	c.signal(db, key)
	c.notify(class, event, db, key)
}

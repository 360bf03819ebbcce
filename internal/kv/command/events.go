package command

import (
	"fmt"
	"strings"
)

// events is a set of classes of keyspace notification. The bits are in the order of eventLetters.
type events uint32

const (
	genericEvents events = 1 << iota
	stringEvents
	listEvents
	setEvents
	hashEvents
	sortedSetEvents
	expiredEvents
	evictedEvents
	streamEvents
	moduleEvents
	newEvents
	keyspaceChannel
	keyeventChannel
	missEvents

	allEvents    = newEvents - 1
	eventLetters = "g$lshzxetdnKEm"
)

func parseEvents(letters string) (set events, ok bool) {
	for _, letter := range letters {
		switch i := strings.IndexRune(eventLetters, letter); {
		case letter == 'A':
			set |= allEvents
		case i < 0:
			return 0, false
		default:
			set |= 1 << i
		}
	}
	return set, true
}

func (set events) String() (letters string) {
	if set&allEvents == allEvents {
		letters = "A"
		set &^= allEvents
	}
	for i, letter := range eventLetters {
		if set&(1<<i) != 0 {
			letters += string(letter)
		}
	}
	return letters
}

// notify publishes a keyspace notification and does nothing else. After changing a key, call changed instead.
func (c *Call) notify(class events, event string, db int, key []byte) {
	if wanted := events(c.srv.events.Load()); wanted&class != 0 {
		c.srv.channels.publishEvent(wanted, event, db, string(key))
	}
}

func (ch *channels) publishEvent(wanted events, event string, db int, key string) {
	if wanted&keyspaceChannel != 0 {
		ch.publish(channelKind, fmt.Appendf(nil, "__keyspace@%d__:%s", db, key), []byte(event))
	}
	if wanted&keyeventChannel != 0 {
		ch.publish(channelKind, fmt.Appendf(nil, "__keyevent@%d__:%s", db, event), []byte(key))
	}
}

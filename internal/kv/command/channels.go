package command

import (
	"sync"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// channels are all subscriptions, by kind and name.
type channels struct {
	sync.RWMutex
	subscribers [kinds]map[string]map[*Client]bool
	monitors    atomic.Int32
}

func (ch *channels) add(k kind, name string, client *Client) {
	ch.Lock()
	defer ch.Unlock()
	if ch.subscribers[k] == nil {
		ch.subscribers[k] = map[string]map[*Client]bool{}
	}
	if ch.subscribers[k][name] == nil {
		ch.subscribers[k][name] = map[*Client]bool{}
	}
	if client.subscriptions[k] == nil {
		client.subscriptions[k] = map[string]bool{}
	}
	if !client.subscriptions[k][name] {
		client.subscribedBytes += len(name)
	}
	ch.subscribers[k][name][client], client.subscriptions[k][name] = true, true
	ch.monitors.Store(int32(len(ch.subscribers[monitorKind][""])))
}

func (ch *channels) remove(k kind, name string, client *Client) {
	ch.Lock()
	defer ch.Unlock()
	if client.subscriptions[k][name] {
		client.subscribedBytes -= len(name)
	}
	delete(client.subscriptions[k], name)
	if delete(ch.subscribers[k][name], client); len(ch.subscribers[k][name]) == 0 {
		delete(ch.subscribers[k], name)
	}
	ch.monitors.Store(int32(len(ch.subscribers[monitorKind][""])))
}

// names counts those of a kind that have a subscriber.
func (ch *channels) names(k kind) int {
	ch.RLock()
	defer ch.RUnlock()
	return len(ch.subscribers[k])
}

// publish returns the number of deliveries.
func (ch *channels) publish(k kind, channel, payload []byte) (receivers int) {
	ch.RLock()
	defer ch.RUnlock()
	receivers = broadcast(ch.subscribers[k][string(channel)], []byte(kindPrefixes[k]+"message"), channel, payload)
	if k != channelKind {
		return receivers
	}
	for pattern, clients := range ch.subscribers[patternKind] {
		if matches([]byte(pattern), channel) {
			receivers += broadcast(clients, []byte("pmessage"), []byte(pattern), channel, payload)
		}
	}
	return receivers
}

func broadcast(clients map[*Client]bool, parts ...[]byte) int {
	if totalBytes(parts) > MaxBacklog {
		disconnect(clients)
		return len(clients)
	}
	encoded := map[bool][]byte{}
	for client := range clients {
		w := resp.Writer{V3: client.v3.Load()}
		if encoded[w.V3] == nil {
			w.Push(len(parts))
			for _, part := range parts {
				w.Bulk(part)
			}
			encoded[w.V3] = w.B
		}
		client.deliver(encoded[w.V3])
	}
	return len(clients)
}

package value

import (
	"errors"
	"fmt"
)

// A StreamState is all that a snapshot keeps of a stream besides its entries.
type StreamState struct {
	LastID, MaxDeletedID StreamID
	EntriesAdded         uint64
	Groups               []GroupState
}

// A GroupState is a consumer group. EntriesRead is -1 if it is not known.
type GroupState struct {
	Name        string
	LastID      StreamID
	EntriesRead int64
	Pending     []PendingState // in order
	Consumers   []ConsumerState
}

// A PendingState is an entry that was delivered and not acknowledged. Times are in Unix milliseconds.
type PendingState struct {
	ID          StreamID
	Consumer    string
	DeliveredAt int64
	Deliveries  uint64
}

// A ConsumerState is a group's consumer. ActiveAt is -1 if it has never read anything.
type ConsumerState struct {
	Name             string
	SeenAt, ActiveAt int64
}

// State returns a copy of everything in the stream except its entries.
func (s *Stream) State() StreamState {
	state := StreamState{LastID: s.LastID, MaxDeletedID: s.MaxDeletedID, EntriesAdded: s.EntriesAdded}
	for _, g := range s.Groups() {
		group := GroupState{Name: g.Name, LastID: g.LastID, EntriesRead: g.EntriesRead}
		for p := range g.Pending.From(StreamID{}) {
			group.Pending = append(group.Pending, PendingState{p.ID, p.Consumer.Name, p.DeliveredAt, p.Deliveries})
		}
		for _, c := range g.Consumers() {
			group.Consumers = append(group.Consumers, c.ConsumerState)
		}
		state.Groups = append(state.Groups, group)
	}
	return state
}

// Restore applies a state to a stream that has its entries but no groups yet. It validates the state, which may come from a
// client.
func (s *Stream) Restore(state StreamState) error {
	if state.LastID.Before(s.LastEntryID()) {
		return errors.New("a stream's last id is before its last entry")
	}
	names := map[string]bool{}
	for _, group := range state.Groups {
		if names[group.Name] {
			return fmt.Errorf("consumer group %.40q appears twice", group.Name)
		}
		names[group.Name] = true
		if err := group.check(); err != nil {
			return fmt.Errorf("consumer group %.40q: %w", group.Name, err)
		}
	}
	s.restore(state)
	return nil
}

func (g GroupState) check() error {
	names := map[string]bool{}
	for _, c := range g.Consumers {
		if names[c.Name] {
			return fmt.Errorf("consumer %.40q appears twice", c.Name)
		}
		names[c.Name] = true
	}
	for i, p := range g.Pending {
		switch {
		case !names[p.Consumer]:
			return errors.New("a pending entry has no consumer")
		case i > 0 && !g.Pending[i-1].ID.Before(p.ID):
			return errors.New("its pending entries are out of order")
		}
	}
	return nil
}

func (s *Stream) restore(state StreamState) {
	s.LastID, s.MaxDeletedID = state.LastID, state.MaxDeletedID
	s.EntriesAdded = state.EntriesAdded
	for _, group := range state.Groups {
		g := s.AddGroup(group.Name, group.LastID, group.EntriesRead)
		for _, consumer := range group.Consumers {
			g.AddConsumer(consumer)
		}
		for _, pending := range group.Pending {
			p := g.Assign(pending.ID, g.consumers[pending.Consumer])
			p.DeliveredAt, p.Deliveries = pending.DeliveredAt, pending.Deliveries
		}
	}
}

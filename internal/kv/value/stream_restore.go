package value

import (
	"errors"
	"fmt"
)

// State returns a copy of all but the entries.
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

// Restore gives a state, which may come from a client, to a stream that has its entries and no groups.
func (s *Stream) Restore(state StreamState) error {
	if state.LastID.Before(s.TopID()) {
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
	s.LastID, s.MaxDeletedID, s.EntriesAdded = state.LastID, state.MaxDeletedID, state.EntriesAdded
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

package value

// A StreamID orders a stream's entries.
type StreamID struct{ Millis, Sequence uint64 }

// A StreamEntry has its fields and their values in turn.
type StreamEntry struct {
	ID     StreamID
	Fields [][]byte
}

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

package plan

// MergeStatus says that a statement was merged with others, or why it was not.
type MergeStatus uint8

// The first reasons hold for every statement of a shape, and the rest for one run.
const (
	NotQuery MergeStatus = iota
	NotPlain
	UnknownTable
	OtherConditions
	NoIndex
	LimitedRows
	LongList
	LongSortKey
	SeveralShards
	MergingOff
	InTransaction
	Pinned
	OtherSettings
	OtherValue
	ManyRows
	Alone
	BatchFailed
	Merged
	MergeStatuses // their number
)

func (m MergeStatus) String() string {
	return [MergeStatuses]string{
		NotQuery:        "not a query",
		NotPlain:        "not plain columns of one table, without locks",
		UnknownTable:    "not an InnoDB table that the proxy has read",
		OtherConditions: "a condition other than =, IS NULL or one IN",
		NoIndex:         "not by an index",
		LimitedRows:     "a LIMIT, and not by a unique key",
		LongList:        "a long list of keys",
		LongSortKey:     "sorted by a long indexed string",
		SeveralShards:   "the key does not choose one fixed shard",
		MergingOff:      "merge_reads is off",
		InTransaction:   "in a transaction",
		Pinned:          "the client is pinned",
		OtherSettings:   "a session setting or a cursor",
		OtherValue:      "a value does not fit its column",
		ManyRows:        "a key has very many rows",
		Alone:           "no other was waiting",
		BatchFailed:     "its batch had to be run one by one",
		Merged:          "merged",
	}[m]
}

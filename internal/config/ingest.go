package config

import (
	"slices"
	"strings"
	"time"
)

// Ingest configures the ingest door.
type Ingest struct {
	Listen      []string
	TLS         ListenerTLS
	Anonymous   string // the topic of clients that send no Conn, if any
	MaxClients  int
	MaxFrame    int
	MaxPending  int           // bytes of events that each topic has yet to store
	IdleTimeout time.Duration // 0 is no limit
	Topics      []Topic
}

// A Topic says where its clients' events go.
type Topic struct {
	Name, Token string
	Sink        string
	// These are for SinkTable. Without User, it is written with each node's own account.
	Table, Format, User string
	ResendWindow        time.Duration
	// These are for SinkStream.
	Stream    string
	MaxLength int // 0 is no cap
}

// The values of a topic's sink and format.
const (
	SinkTable   = "table"
	SinkStream  = "stream"
	SinkDiscard = "discard"
	FormatRaw   = "raw"
	FormatJSON  = "json"
)

// The range of max_frame.
const (
	MinFrame = 1 << 10
	MaxFrame = 16 << 20
)

const maxFrameField = 255

var ingestSchema = &schema[Ingest]{finish: finishIngest, keys: []key[Ingest]{
	{name: "listen", preset: "127.0.0.1:8888", field: func(i *Ingest) field { return textList{&i.Listen, listenAddress} }},
	{name: "tls", field: func(i *Ingest) field { return section[ListenerTLS]{&i.TLS, listenerTLSSchema} }},
	{name: "anonymous", field: func(i *Ingest) field { return text{&i.Anonymous, topicName} }},
	{name: "max_clients", preset: "20000", field: func(i *Ingest) field { return integer{&i.MaxClients, 1, maxClients} }},
	{name: "max_frame", preset: "1MiB", field: func(i *Ingest) field { return size{&i.MaxFrame, MinFrame, MaxFrame} }},
	{name: "max_pending", preset: "8MiB", field: func(i *Ingest) field { return size{&i.MaxPending, 1 << 10, 1 << 30} }},
	{name: "idle_timeout", preset: "10m", field: func(i *Ingest) field { return optionalTimeout(&i.IdleTimeout) }},
	{name: "topics", required: true, field: func(i *Ingest) field { return sectionList[Topic]{&i.Topics, topicSchema} }},
}}

var topicSchema = &schema[Topic]{finish: finishTopic, keys: []key[Topic]{
	{name: "name", required: true, field: func(t *Topic) field { return text{&t.Name, topicName} }},
	{name: "token", field: func(t *Topic) field { return secret{&t.Token} }},
	{name: "sink", required: true, field: func(t *Topic) field { return choice{&t.Sink, []string{SinkTable, SinkStream, SinkDiscard}} }},
	{name: "table", field: func(t *Topic) field { return text{&t.Table, fullTableName} }},
	{name: "format", preset: FormatRaw, field: func(t *Topic) field { return choice{&t.Format, []string{FormatRaw, FormatJSON}} }},
	{name: "user", field: func(t *Topic) field { return text{&t.User, accountName} }},
	{name: "resend_window", preset: "168h", field: func(t *Topic) field { return duration{&t.ResendWindow, time.Second, 8760 * time.Hour} }},
	{name: "stream", field: func(t *Topic) field { return text{&t.Stream, nameUpTo(1024)} }},
	{name: "max_length", field: func(t *Topic) field { return count{integer{&t.MaxLength, 1, 1_000_000_000}} }},
}}

var (
	topicName     = nameUpTo(maxFrameField / 4)
	fullTableName = grammar{"`database.table`", func(name string) (string, error) {
		_, err := splitTableName(name)
		return name, err
	}}
)

func finishIngest(i *Ingest, source *node) error {
	if n := repeatedListener(i.Listen); n >= 0 {
		return errorAt(source.at("listen").asList()[n].line, "ingest.listen: %s is listed twice", quote(i.Listen[n]))
	}
	names := namesOf(i.Topics, func(t Topic) string { return t.Name })
	if i.Anonymous != "" && !slices.Contains(names, i.Anonymous) {
		return errorAt(source.at("anonymous").line, "ingest.anonymous: unknown topic %s; the topics are %s", quote(i.Anonymous), strings.Join(names, ", "))
	}
	return checkUnique("ingest.topics", "topic", names, source.at("topics"))
}

func finishTopic(t *Topic, source *node) error {
	for _, k := range []struct {
		name, sink string
		given      bool
	}{
		{"table", SinkTable, t.Table != ""}, {"format", SinkTable, t.Format != FormatRaw}, {"user", SinkTable, t.User != ""},
		{"stream", SinkStream, t.Stream != ""}, {"max_length", SinkStream, t.MaxLength > 0},
	} {
		if k.given && t.Sink != k.sink {
			return errorAt(source.at(k.name).line, "ingest.topics.%s: it goes with sink: %s", k.name, k.sink)
		} else if !k.given && t.Sink == k.name {
			return errorAt(source.at("sink").line, "ingest.topics: sink: %s needs %q", t.Sink, k.name)
		}
	}
	if len(t.Token) > maxFrameField {
		return errorAt(source.at("token").line, "ingest.topics.token: a Conn can carry only %d bytes", maxFrameField)
	}
	return nil
}

// checkSinks looks for the doors and users that the topics write through.
func checkSinks(c *Config, source *node) error {
	if c.Ingest == nil {
		return nil
	}
	for i, item := range source.at("ingest").at("topics").asList() {
		switch t := c.Ingest.Topics[i]; {
		case t.Sink == SinkTable && c.MySQL == nil:
			return errorAt(item.at("sink").line, "ingest.topics: sink: table needs a mysql section")
		case t.Sink == SinkStream && c.KV == nil:
			return errorAt(item.at("sink").line, "ingest.topics: sink: stream needs a kv section")
		case t.User != "" && !slices.ContainsFunc(c.MySQL.Users, func(u User) bool { return u.Name == t.User }):
			return errorAt(item.at("user").line, "ingest.topics.user: %s is not among mysql.users", quote(t.User))
		}
	}
	return nil
}

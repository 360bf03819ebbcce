package ingest

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/config"
)

// An era is one configuration, with the topics that serve it. It never changes.
type era struct {
	*config.Ingest
	routes map[string]route // by the topic's name
}

// A route is a topic and its token. A topic outlasts an era unless its other settings change.
type route struct {
	topic *topic
	token string
}

// topicFor takes nil for a client that sent no Conn, and returns nil to refuse. A topic without a token takes any.
func (e *era) topicFor(login *frame.Login) *topic {
	if login == nil {
		return e.routes[e.Anonymous].topic
	}
	r := e.routes[login.Topic]
	given, wanted := sha256.Sum256([]byte(login.Token)), sha256.Sum256([]byte(r.token))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 && r.token != "" {
		return nil
	}
	return r.topic
}

// retireTopics ends those that another era does not share.
func (e *era) retireTopics(kept *era) {
	for name, r := range e.routes {
		if kept.routes[name].topic != r.topic {
			r.topic.retire()
		}
	}
}

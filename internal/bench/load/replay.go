package load

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/bench/replay"
	"github.com/carpooldb/carpool/internal/bench/report"
)

// Replay sends the statements of a log. Each client takes the next logged connection, opens a connection for it, sends
// its statements in order without pauses, and closes it. A request is one statement.
//
// A run is a whole number of passes over the log, so that every target gets the same mix of statements however fast it is.
// A script that writes gets exactly one pass and no warm-up, since a write that is repeated does something else.
type Replay struct {
	Script *replay.Script
}

func (w *Replay) String() string {
	how := "read-only"
	if w.Script.Writes {
		how = "with writes"
	}
	statements := report.Count(w.Script.Statements, "statement")
	connections := report.Count(len(w.Script.Sessions), "connection")
	return fmt.Sprintf("%s of %s from a %s, %s", statements, connections, w.Script.Format, how)
}

// Prepare decides which database the target's URL stands for.
func (w *Replay) Prepare(_ context.Context, target Target, _ bool) (Plan, error) {
	plan := &replayPlan{script: w.Script, urlDatabase: target.Path}
	logged := w.Script.Databases
	if target.Path != "" && len(logged) > 0 && !logged[target.Path] {
		// The user means a copy under another name. Going on in the log's own databases could write to the original.
		if len(logged) > 1 {
			names := report.Printable(fmt.Sprintf("%.200s", fmt.Sprint(slices.Sorted(maps.Keys(logged)))))
			return Plan{}, fmt.Errorf("the log uses the databases %s, and the URL names another; name one of them, or none", names)
		}
		plan.replacesDatabase = true
	}
	return Plan{target: target, replay: plan}, nil
}

// Clean has nothing to remove.
func (*Replay) Clean(context.Context, Target) error { return nil }

// A replayPlan is a script that has been prepared for one target.
type replayPlan struct {
	script      *replay.Script
	urlDatabase string
	// replacesDatabase is set if the URL's database stands for the only one that the log uses.
	replacesDatabase bool
	// answers is nil unless the replies are to be recorded.
	answers *replay.Answers
}

// Recording returns a replay's plan that also records every reply in answers.
func (p Plan) Recording(answers *replay.Answers) Plan {
	recording := *p.replay
	recording.answers = answers
	p.replay = &recording
	return p
}

// database returns the target's name for a database of the log, which is "" where the log names none.
func (p *replayPlan) database(logged string) string {
	if logged == "" || p.replacesDatabase {
		return p.urlDatabase
	}
	return logged
}

// A sessionQueue hands out the logged connections during one run. Any goroutine may use it.
type sessionQueue struct {
	script  *replay.Script
	clients int
	// end is the time after which no new pass begins.
	end time.Duration
	// warmUp is set if the run stops at end, even within a pass.
	warmUp bool

	mu    sync.Mutex
	taken int
	// outage is why the run was given up, or nil.
	outage error
}

// take returns nil when the run is over.
func (q *sessionQueue) take() *replay.Session {
	q.mu.Lock()
	defer q.mu.Unlock()
	sessions := q.script.Sessions
	passIsDone := q.taken > 0 && q.taken%len(sessions) == 0
	wantsAnotherPass := !q.script.Writes && (clock() < q.end || q.taken < q.clients)
	if q.outage != nil || q.cutShort() || passIsDone && !wantsAnotherPass {
		return nil
	}
	session := sessions[q.taken%len(sessions)]
	q.taken++
	return session
}

func (q *sessionQueue) giveUp(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.outage = fmt.Errorf("it can no longer be reached: %w", cause)
}

func (q *sessionQueue) cutShort() bool { return q.warmUp && (q.script.Writes || clock() >= q.end) }

// replay runs logged connections, one after another, until the queue has no more.
func (c *client) replay(queue *sessionQueue) {
	// Waiting out a failed login for each connection of a long log could take hours.
	const mostFailedLogins = 3
	failedLogins := 0
	for !c.stopped.Load() {
		session := queue.take()
		if session == nil {
			return
		}
		began := clock()
		conn, err := c.openReplay(session)
		if err == nil {
			failedLogins = 0
			c.replaySession(queue, conn, session)
			conn.close()
			continue
		}
		c.abandon(session.Steps, clock()-began, fmt.Errorf("logging in for line %d: %w", session.Steps[0].Line, err))
		// A refusal, as of a database that the target lacks, concerns only this connection. Anything else may be an outage.
		if refusal := failedAnswer(err); refusal.Error != 0 {
			c.recordRefusal(session, refusal)
			continue
		}
		failedLogins++
		if failedLogins == mostFailedLogins {
			queue.giveUp(err)
		}
		c.sleep(retryPause)
	}
}

func (c *client) replaySession(queue *sessionQueue, conn *replayConn, session *replay.Session) {
	answers := c.plan.replay.answers
	for i := 0; i < len(session.Steps) && !c.stopped.Load() && !queue.cutShort(); i++ {
		step := &session.Steps[i]
		began := clock()
		answer, err := conn.run(step)
		took := clock() - began
		if err != nil && !isBadReply(err) {
			c.abandon(session.Steps[i:], took, fmt.Errorf("line %d: %w", step.Line, err))
			return
		}
		if answers != nil {
			answers.Add(step, answer)
		}
		if err != nil && step.Database != "" && queue.script.Writes { // The writes that follow would go to the wrong database.
			c.abandon(session.Steps[i:], took, fmt.Errorf("line %d: %w", step.Line, err))
			return
		}
		if err != nil && c.stats.FirstError == nil { // Only the first error is shown, so only that one is worth describing.
			err = describeFailure(step, answer, err)
		}
		c.stats.answered(took, err)
		c.stats.live.Add(1)
	}
}

// recordRefusal makes a server's refusal of the login its answer to every step of the session.
func (c *client) recordRefusal(session *replay.Session, refusal replay.Answer) {
	if c.plan.replay.answers == nil {
		return
	}
	for i := range session.Steps {
		c.plan.replay.answers.Add(&session.Steps[i], refusal)
	}
}

// abandon counts each step that a lost connection leaves unanswered as an error.
func (c *client) abandon(steps []replay.Step, waited time.Duration, err error) {
	c.stats.lost(waited, err)
	for range steps[1:] {
		c.stats.failed(err)
	}
}

// describeFailure leaves out the server's message where it could quote a password.
func describeFailure(step *replay.Step, answer replay.Answer, err error) error {
	if step.MayHoldSecret() {
		return fmt.Errorf("line %d: error %d", step.Line, answer.Error)
	}
	return fmt.Errorf("line %d: %w", step.Line, err)
}

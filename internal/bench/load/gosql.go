package load

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-sql-driver/mysql"
)

// PoolSettings are those of database/sql, with the same meanings.
type PoolSettings struct {
	MaxOpen, MaxIdle         int
	MaxLifetime, MaxIdleTime time.Duration
}

func (p *PoolSettings) String() string {
	return fmt.Sprintf("database/sql (max open %d, max idle %d, lifetime %s, idle time %s)", p.MaxOpen, p.MaxIdle, p.MaxLifetime, p.MaxIdleTime)
}

// A goPool is what a Go application would have.
type goPool struct {
	sqlRun
	*sql.DB
	crowd      *Crowd
	texts      [][]string // by place in the script, and table
	statements map[string]*sql.Stmt
}

func (r sqlRun) openPool(c *Crowd) (pool, error) {
	cfg := c.plan.target.driverConfig()
	cfg.InterpolateParams, cfg.Timeout, cfg.ReadTimeout = !r.Prepared, c.opts.Timeout, c.opts.Timeout
	cfg.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			c.opened.Add(1)
		}
		return conn, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	p := &goPool{r, sql.OpenDB(connector), c, make([][]string, len(r.script)), map[string]*sql.Stmt{}}
	p.SetMaxOpenConns(r.Pool.MaxOpen)
	p.SetConnMaxLifetime(r.Pool.MaxLifetime)
	p.SetConnMaxIdleTime(r.Pool.MaxIdleTime)
	if p.SetMaxIdleConns(r.Pool.MaxIdle); c.opts.Reconnect {
		p.SetMaxIdleConns(0)
	}
	for i, s := range r.script {
		for table := range r.Tables {
			text := s.withMarks(table)
			if p.texts[i] = append(p.texts[i], text); !r.prepares(s) || p.statements[text] != nil {
				continue
			} else if p.statements[text], err = p.PrepareContext(c.ctx, text); err != nil {
				p.Close()
				return nil, err
			}
		}
	}
	return p, nil
}

type goClient struct {
	*goPool
	*generator
	tx   *sql.Tx
	args []any
}

func (p *goPool) join(random *rand.Rand) conversation {
	return &goClient{goPool: p, generator: newGenerator(p.Keys, random)}
}

func (*goClient) send(int) {}

func (c *goClient) receive(int) (err error) {
	table := c.random.IntN(c.Tables)
	for step := 0; step < len(c.script) && err == nil; step++ {
		switch s := c.script[step]; {
		case s.control == "BEGIN" && c.tx == nil:
			c.tx, err = c.BeginTx(c.crowd.round, nil)
		case s.control == "COMMIT" && c.tx != nil:
			err, c.tx = c.tx.Commit(), nil
		case s.control == "ROLLBACK" && c.tx != nil:
			err, c.tx = c.tx.Rollback(), nil
		default:
			err = c.query(s, c.texts[step][table])
		}
	}
	if c.tx != nil {
		_, c.tx = c.tx.Rollback(), nil // any error of its own follows from err
	}
	if _, fromServer := err.(*mysql.MySQLError); fromServer { //nolint:errorlint // database/sql does not wrap it
		return refusal{err}
	}
	return err
}

func (c *goClient) query(s *statement, text string) (err error) {
	c.args = c.args[:0]
	for _, v := range c.next(s) {
		if v.text != nil {
			c.args = append(c.args, string(v.text))
		} else {
			c.args = append(c.args, v.number)
		}
	}
	var rows *sql.Rows
	switch prepared := c.statements[text]; {
	case prepared != nil && c.tx != nil:
		rows, err = c.tx.StmtContext(c.crowd.round, prepared).QueryContext(c.crowd.round, c.args...)
	case prepared != nil:
		rows, err = prepared.QueryContext(c.crowd.round, c.args...)
	case c.tx != nil:
		rows, err = c.tx.QueryContext(c.crowd.round, text, c.args...)
	default:
		rows, err = c.QueryContext(c.crowd.round, text, c.args...)
	}
	if err != nil {
		return err
	}
	defer rows.Close()
	count := 0
	for ; rows.Next(); count++ {
		var first sql.RawBytes
		if s.looksUp && err == nil {
			err = cmp.Or(rows.Scan(&first), c.checkRow(s, c.key, first))
		}
	}
	return cmp.Or(rows.Err(), err, checkCount(s, c.key, count))
}

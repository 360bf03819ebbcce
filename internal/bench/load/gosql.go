package load

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/internal/sqlclient"
)

// PoolSettings are those of database/sql, with the same meanings.
type PoolSettings struct {
	MaxOpen, MaxIdle         int
	MaxLifetime, MaxIdleTime time.Duration
}

func (p *PoolSettings) String() string {
	return fmt.Sprintf("database/sql (max open %d, max idle %d, lifetime %s, idle time %s)", p.MaxOpen, p.MaxIdle, p.MaxLifetime, p.MaxIdleTime)
}

// A goPool sends requests through database/sql, as a Go application would.
type goPool struct {
	sqlRun
	*sql.DB
	group      *Group
	texts      [][]string // by place in the script, and table
	statements map[string]*sql.Stmt
}

func (r sqlRun) openPool(c *Group) (*goPool, error) {
	cfg := c.plan.target.driverConfig()
	cfg.InterpolateParams = !r.Prepared
	cfg.Timeout, cfg.ReadTimeout = c.opts.Timeout, c.opts.Timeout
	cfg.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			c.opened.Add(1)
		}
		return conn, err
	}
	db, err := sqlclient.Open(cfg)
	if err != nil {
		return nil, err
	}
	p := &goPool{r, db, c, make([][]string, len(r.script)), map[string]*sql.Stmt{}}
	p.SetMaxOpenConns(r.Pool.MaxOpen)
	p.SetConnMaxLifetime(r.Pool.MaxLifetime)
	p.SetConnMaxIdleTime(r.Pool.MaxIdleTime)
	p.SetMaxIdleConns(r.Pool.MaxIdle)
	if c.opts.Reconnect {
		p.SetMaxIdleConns(0)
	}
	for i, s := range r.script {
		for table := range r.Tables {
			text := s.withPlaceholders(table)
			p.texts[i] = append(p.texts[i], text)
			if !r.prepares(s) || p.statements[text] != nil {
				continue
			}
			p.statements[text], err = p.PrepareContext(c.ctx, text)
			if err != nil {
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

func (*goClient) send(int) {}

func (c *goClient) receive(int) (err error) {
	table := c.random.IntN(c.Tables)
	for step := 0; step < len(c.script) && err == nil; step++ {
		switch s := c.script[step]; {
		case s.control == "BEGIN" && c.tx == nil:
			c.tx, err = c.BeginTx(c.group.round, nil)
		case s.control == "COMMIT" && c.tx != nil:
			err = c.tx.Commit()
			c.tx = nil
		case s.control == "ROLLBACK" && c.tx != nil:
			err = c.tx.Rollback()
			c.tx = nil
		default:
			err = c.query(s, c.texts[step][table])
		}
	}
	if c.tx != nil {
		_ = c.tx.Rollback() // any error here follows from err
		c.tx = nil
	}
	if _, fromServer := err.(*mysql.MySQLError); fromServer { //nolint:errorlint // database/sql does not wrap it
		return badReply{err}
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
		rows, err = c.tx.StmtContext(c.group.round, prepared).QueryContext(c.group.round, c.args...)
	case prepared != nil:
		rows, err = prepared.QueryContext(c.group.round, c.args...)
	case c.tx != nil:
		rows, err = c.tx.QueryContext(c.group.round, text, c.args...)
	default:
		rows, err = c.QueryContext(c.group.round, text, c.args...)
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

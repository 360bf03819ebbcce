package rowmap

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"reflect"
	"time"
)

// The error codes that this package acts on.
const (
	codeLockWait      = 1205 // which can also end a deadlock across Carpool's nodes
	codeDeadlock      = 1213
	codeRolledBack    = 1402
	codeOverflow      = 1690
	codeGroupConflict = 3101
)

// serverCode returns the code of the driver's error, or 0. It uses reflection, since this module does not import the driver.
func serverCode(err error) uint64 {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		if number := v.FieldByName("Number"); number.Kind() == reflect.Uint16 {
			return number.Uint()
		}
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			if code := serverCode(one); code != 0 {
				return code
			}
		}
	} else if err = errors.Unwrap(err); err != nil {
		return serverCode(err)
	}
	return 0
}

// A Beginner is a *sql.DB or a *sql.Conn.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// TxOptions configure Transact. The zero value runs a usual transaction once.
type TxOptions struct {
	Isolation sql.IsolationLevel
	ReadOnly  bool
	// Retries is how many more times to run it after a deadlock, a lock wait's timeout, or a commit that was rolled back.
	Retries int
}

// Transact runs fn in a transaction, and commits unless fn fails or panics. With retries, fn must
// return the errors that it gets, and be safe to run again. A commit whose outcome is unknown is never retried.
func Transact(ctx context.Context, db Beginner, opts TxOptions, fn func(*sql.Tx) error) error {
	const firstPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := transactOnce(ctx, db, &sql.TxOptions{Isolation: opts.Isolation, ReadOnly: opts.ReadOnly}, fn)
		code := serverCode(err)
		if opts.Retries <= 0 || code != codeDeadlock && code != codeLockWait && code != codeRolledBack && code != codeGroupConflict {
			return err
		}
		opts.Retries--
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}

func transactOnce(ctx context.Context, db Beginner, opts *sql.TxOptions, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// SizePool sets how many connections db may open and keep idle, which is at least one. By default database/sql keeps only
// two idle, so under load it closes and opens them all the time. A connection is still replaced after 5 minutes
// unused, or 30 in all, before a server or a firewall would drop it.
func SizePool(db *sql.DB, connections int) {
	db.SetMaxOpenConns(max(connections, 1))
	db.SetMaxIdleConns(max(connections, 1))
	db.SetConnMaxIdleTime(5 * time.Minute)
	db.SetConnMaxLifetime(30 * time.Minute)
}

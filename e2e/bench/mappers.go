package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"time"

	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/carpooldb/carpool/rowmap"
)

type account struct {
	ID        int64 `sql:",primary,auto"`
	TeamID    int64 `db:"team_id"`
	Name      string
	Email     string
	Balance   float64
	Active    bool
	CreatedAt time.Time `db:"created_at"`
}

type profile struct {
	Theme string   `json:"theme"`
	Seats int      `json:"seats"`
	Tags  []string `json:"tags"`
}

// Scan and Value are for sqlx, which has no other way to map JSON.
func (p *profile) Scan(src any) error { return json.Unmarshal(src.([]byte), p) }

func (p profile) Value() (driver.Value, error) {
	text, err := json.Marshal(p)
	return string(text), err
}

type member struct {
	ID        int64 `sql:",primary,auto"`
	TeamID    int64 `db:"team_id"`
	Name      string
	Email     string
	Balance   float64
	Active    bool
	CreatedAt time.Time `db:"created_at"`
	Profile   profile   `sql:",json"`
}

// A mapper is one library's way to do each job. Reads return their rows, to be compared.
type mapper[T any] struct {
	name   string
	get    func(id int64) (T, error)
	first  func(n int) ([]T, error)
	filter func(team int64, least float64) ([]T, error)
	insert func(*T) error
}

const accountColumns = "team_id, name, email, balance, active, created_at"

// handCode is what a careful programmer writes for one struct.
type handCode[T any] struct {
	query, insert, namedInsert string
	// dests is called once for each query, and after is called for each row.
	dests func(*T, *sql.RawBytes) []any
	after func(*T, sql.RawBytes) error
	exec  func(context.Context, *sql.DB, string, *T) error
}

var accountCode = handCode[account]{
	query:       "SELECT id, " + accountColumns + " FROM accounts",
	insert:      "INSERT INTO accounts (" + accountColumns + ") VALUES (?, ?, ?, ?, ?, ?)",
	namedInsert: "INSERT INTO accounts (" + accountColumns + ") VALUES (:team_id, :name, :email, :balance, :active, :created_at)",
	dests: func(a *account, _ *sql.RawBytes) []any {
		return []any{&a.ID, &a.TeamID, &a.Name, &a.Email, &a.Balance, &a.Active, &a.CreatedAt}
	},
	after: func(*account, sql.RawBytes) error { return nil },
	exec: func(ctx context.Context, db *sql.DB, statement string, a *account) error {
		result, err := db.ExecContext(ctx, statement, a.TeamID, a.Name, a.Email, a.Balance, a.Active, a.CreatedAt)
		if err == nil {
			a.ID, err = result.LastInsertId()
		}
		return err
	},
}

var memberCode = handCode[member]{
	query:       "SELECT id, " + accountColumns + ", profile FROM members",
	insert:      "INSERT INTO members (" + accountColumns + ", profile) VALUES (?, ?, ?, ?, ?, ?, ?)",
	namedInsert: "INSERT INTO members (" + accountColumns + ", profile) VALUES (:team_id, :name, :email, :balance, :active, :created_at, :profile)",
	dests: func(m *member, text *sql.RawBytes) []any {
		return []any{&m.ID, &m.TeamID, &m.Name, &m.Email, &m.Balance, &m.Active, &m.CreatedAt, text}
	},
	after: func(m *member, text sql.RawBytes) error {
		m.Profile = profile{}
		return json.Unmarshal(text, &m.Profile)
	},
	exec: func(ctx context.Context, db *sql.DB, statement string, m *member) error {
		text, err := json.Marshal(&m.Profile)
		if err != nil {
			return err
		}
		result, err := db.ExecContext(ctx, statement, m.TeamID, m.Name, m.Email, m.Balance, m.Active, m.CreatedAt, string(text))
		if err == nil {
			m.ID, err = result.LastInsertId()
		}
		return err
	},
}

func (h handCode[T]) read(ctx context.Context, db *sql.DB, visit func(*T), query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var row T
	var text sql.RawBytes
	dests := h.dests(&row, &text)
	for rows.Next() {
		if err := rows.Scan(dests...); err != nil {
			return err
		}
		if err := h.after(&row, text); err != nil {
			return err
		}
		visit(&row)
	}
	return rows.Err()
}

func mappersOf[T any](ctx context.Context, db *sql.DB, orm *gorm.DB, table string, h handCode[T]) []mapper[T] {
	q := rowmap.MustTable[T](table).On(db)
	x := sqlx.NewDb(db, "mysql")
	one := h.query + " WHERE id = ?"
	hundred := h.query + " ORDER BY id LIMIT 100"
	some := h.query + " WHERE team_id = ? AND balance >= ? ORDER BY id"
	all := func(query string, args ...any) (rows []T, _ error) {
		err := h.read(ctx, db, func(row *T) { rows = append(rows, *row) }, query, args...)
		return rows, err
	}
	return []mapper[T]{{
		name: "by hand",
		get: func(id int64) (got T, err error) {
			err = h.read(ctx, db, func(row *T) { got = *row }, one, id)
			return got, err
		},
		first:  func(int) ([]T, error) { return all(hundred) },
		filter: func(team int64, least float64) ([]T, error) { return all(some, team, least) },
		insert: func(row *T) error { return h.exec(ctx, db, h.insert, row) },
	}, {
		name:  "rowmap",
		get:   func(id int64) (T, error) { return q.Get(ctx, id) },
		first: func(n int) ([]T, error) { return q.OrderBy("id").Limit(n).All(ctx) },
		filter: func(team int64, least float64) ([]T, error) {
			return q.Where(rowmap.Eq("team_id", team), rowmap.Ge("balance", least)).OrderBy("id").All(ctx)
		},
		insert: func(row *T) error { return q.Insert(ctx, row) },
	}, {
		name: "sqlx",
		get: func(id int64) (row T, err error) {
			err = x.GetContext(ctx, &row, one, id)
			return row, err
		},
		first: func(int) (rows []T, err error) {
			err = x.SelectContext(ctx, &rows, hundred)
			return rows, err
		},
		filter: func(team int64, least float64) (rows []T, err error) {
			err = x.SelectContext(ctx, &rows, some, team, least)
			return rows, err
		},
		insert: func(row *T) error {
			_, err := x.NamedExecContext(ctx, h.namedInsert, row)
			return err
		},
	}, {
		name: "GORM",
		get: func(id int64) (row T, err error) {
			err = orm.WithContext(ctx).Take(&row, id).Error
			return row, err
		},
		first: func(n int) (rows []T, err error) {
			err = orm.WithContext(ctx).Order("id").Limit(n).Find(&rows).Error
			return rows, err
		},
		filter: func(team int64, least float64) (rows []T, err error) {
			err = orm.WithContext(ctx).Where("team_id = ? AND balance >= ?", team, least).Order("id").Find(&rows).Error
			return rows, err
		},
		insert: func(row *T) error { return orm.WithContext(ctx).Create(row).Error },
	}}
}

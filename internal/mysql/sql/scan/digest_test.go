package scan

import (
	"bytes"
	"testing"
)

var spellings = map[string][]string{
	"select a, b from shop.t where id = ?": {
		"SELECT a,b FROM shop.t WHERE id=1", "select\n\ta , b from `shop` . `T` where id = 'x' ;;", "/* hi */ SELECT /*+ BKA(t) */ a, b -- so\nFROM shop.t WHERE id = ? # end",
		"SELECT a, b FROM shop.t WHERE id = -1.5e3", "SELECT a, b FROM shop.t WHERE id = _utf8mb4 'a' \"b\"", "SELECT a, b FROM shop.t WHERE id = N'a'", "SELECT a, b FROM shop.t WHERE id = 0x1F",
		"SELECT a, b FROM shop.t /*!40000 WHERE */ id = NULL", "SELECT/**/a,b/**/FROM/**/shop.t/**/WHERE/**/id=TRUE", "SELECT a, b FROM shop.t WHERE id = 'unclosed",
	},
	"select a - ?, ? from t where b is not null and c <> ?": {"SELECT a-1, -1 FROM t WHERE b IS NOT NULL AND c != +2"},
	"delete from t where id in (...)":                       {"DELETE FROM t WHERE id IN (1)", "DELETE FROM t WHERE id IN(?,?, -3,NULL)"},
	"delete from t where (a, b) in (...)":                   {"DELETE FROM t WHERE (a,b) IN ((1,2))", "DELETE FROM t WHERE (a,b) IN ((1,2),(3,4))"},
	"insert into t (a, b) values (...)":                     {"INSERT INTO t(a,b) VALUES(1,2)", "INSERT INTO t (a, b) VALUES (1, 'a'), (2, NULL), (?, ?)"},
	"insert into t values (?, now ())":                      {"INSERT INTO t VALUES (1, NOW())", "INSERT INTO t VALUES (1, NOW()), (2, NOW())"},
	"select min (?), @a, @@port, n ? from t":                {"SELECT MIN(1), @A, @@PORT, n 'alias' FROM t"},
	"create user u identified by ?":                         {"CREATE USER u IDENTIFIED BY 'secret'", "CREATE USER u IDENTIFIED BY secret", "CREATE USER u IDENTIFIED BY `secret`"},
	"select ? like ?, not ?, ? xor ?":                       {"SELECT 1 LIKE -1, NOT TRUE, \\N XOR +2", "SELECT 1 LIKE 1, NOT 1, NULL XOR 2"},
	"select @a, (a), (a)":                                   {"SELECT @`a`, (a), (a)", "SELECT @'A',(a),(a)"},
	"create table t (a int not null default ?)":             {"CREATE TABLE t (a INT NOT NULL DEFAULT -1)"},
	"set password = ?":                                      {"SET PASSWORD = secret", "SET PASSWORD = `secret`"},
	"":                                                      {"", " ; ", "-- nothing"},
}

func TestDigests(t *testing.T) {
	for want, all := range spellings {
		for _, sql := range all {
			if got := AppendDigest(nil, []byte(sql), Mode{Version: 80400}); string(got) != want {
				t.Errorf("%q: got %q, want %q", sql, got, want)
			}
		}
	}
}

func FuzzDigest(f *testing.F) {
	for _, all := range spellings {
		f.Add([]byte(all[len(all)-1]))
	}
	f.Fuzz(func(t *testing.T, sql []byte) {
		const before = "in (?), "
		alone := AppendDigest(nil, sql, Mode{})
		if after := AppendDigest([]byte(before), append([]byte(" /* a */ "), sql...), Mode{}); !bytes.Equal(after, append([]byte(before), alone...)) {
			t.Errorf("%q became %q, and %q", sql, alone, after)
		}
	})
}

package schema

import (
	"strings"
	"testing"
)

func TestOnlySomeStringsOfAViewDependOnTheCollation(t *testing.T) {
	for query, depends := range map[string]bool{
		"where `a` = 'x' and `b` not like 'y' escape '!' or `c` in ('x','y') or `d` between 'x' and 'y'": false,
		"select 'x' collate utf8mb4_bin, _latin1'y', DATE'2020-01-01', group_concat(`a` separator ',')":  false,
		"where exp(1000 + connection_id() + length('" + ViewNotice + "'))":                               false,
		"select if(`a` = 'x','y',NULL)":               true,
		"select max(`a`) AS `b` having `b` = 'x'":     true,
		"select `a` AS `a` where `a` = 'x'":           false,
		"select concat(`a`,'x')":                      true,
		"where `a` in ('x') and 'x' = 'X'":            true,
		"where `a` between 'x' and 'y' and 'x' < 'y'": true,
		"where `f`('x')":                              true,
	} {
		if DependsOnCollation(query) != depends {
			t.Errorf("%s: want %v", query, depends)
		}
	}
}

func TestIntroducersMustKeepAStringsMeaning(t *testing.T) {
	const query = "select if(`a`='x','é',_binary'z')"
	if got, _ := WithIntroducers(query, "utf8mb3"); got != "select if(`a`='x', _utf8mb3'é',_binary'z')" {
		t.Errorf("got %s", got)
	}
	for _, charset := range []string{"latin1", "utf16"} {
		if got, ok := WithIntroducers(query, charset); ok {
			t.Errorf("got %s", got)
		}
	}
}

func FuzzWithIntroducers(f *testing.F) {
	f.Add("select if(`a` in ('x','y'),'z',DATE'2020-01-01')")
	f.Fuzz(func(t *testing.T, query string) {
		const introducer = " _utf8mb4"
		got, ok := WithIntroducers(query, "utf8mb4")
		if !ok || strings.ReplaceAll(got, introducer, "") != strings.ReplaceAll(query, introducer, "") {
			t.Errorf("%q became %q", query, got)
		}
	})
}

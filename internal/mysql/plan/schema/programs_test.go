package schema

import "testing"

func TestEffectsFollowCalls(t *testing.T) {
	bodies := map[string]string{
		"reads": "SELECT t.a FROM other.t WHERE b = '@x'", "sets": "BEGIN DECLARE n INT; SET n = 1; END", "assigns": "SELECT 1 INTO @x",
		"calls": "CALL Deeper()", "deeper": "SELECT `assigns`()", "writes": "DELETE FROM audited", "elsewhere": "CALL other.p", "hidden": "",
		"own": "CALL shop.reads()",
	}
	programs := []Program{{Name: "audited", Trigger: true, Body: []byte("DO GET_LOCK('a', 0)")}}
	for name, body := range bodies {
		programs = append(programs, Program{Name: name, Body: []byte(body)})
	}
	p := NewPrograms("shop", programs)
	for name, want := range map[string]Effect{
		"reads": NoState, "own": NoState, "sets": SetsVariables, "assigns": LeavesState, "calls": LeavesState, "writes": LeavesState, "elsewhere": LeavesState, "hidden": LeavesState, "audited": NoProgram,
	} {
		if got := p.Routines[name]; got != want {
			t.Errorf("%s: effect %d, want %d", name, got, want)
		}
	}
}

package keystone

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// choices has what each column may hold. They are few, so that rows meet.
var choices = map[Table]string{
	Projects:            "a,b,c n a,b ,a,b,c t,f, t,f",
	UserOptions:         "u,v 1004,1000 true,false,",
	Users:               "u,v a,b t,f, ,2001-01-01 ,2001-02-01,2030-01-01",
	Groups:              "g,h a,b n",
	Providers:           "p,q ,0,5,90",
	Memberships:         "u,v g,h",
	ExpiringMemberships: "u,v g,h p,q 2001-01-01,2030-01-01",
	Assignments:         "UserProject,UserDomain,GroupProject,UserSystem u,g a,b r t,f",
	SystemAssignments:   "UserSystem,UserProject u system,a r t,f",
}

func recordingCloud() (*Cloud, map[string]string) {
	records := make(map[string]string)
	return NewCloud(iam.Store{InactiveDays: 90, AuthorizationTTL: 1}, time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC), func(c iam.Change) {
		if delete(records, schema.Key(c.Record)); !c.Delete {
			records[schema.Key(c.Record)] = string(testkit.JSON(c))
		}
	}), records
}

// Whatever changes a stream brings, the records are those of the rows that are left, read afresh.
func FuzzAStreamAgreesWithALoad(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte(strings.Repeat("The quick brown fox jumps over the lazy dog, 0123456789.!", 40)))
	list := slices.Sorted(maps.Keys(choices))
	f.Fuzz(func(t *testing.T, script []byte) {
		streamed, got := recordingCloud()
		rows := make(map[Row]Row)
		for ; len(script) >= 8; script = script[8:] {
			row := Row{Table: list[int(script[0])%len(list)]}
			for i, column := range strings.Fields(choices[row.Table]) {
				values := strings.Split(column, ",")
				row.Values[i] = values[int(script[2+i])%len(values)]
			}
			key := Row{Table: row.Table}
			copy(key.Values[:], row.Values[:tables[row.Table].key])
			old, exists := rows[key]
			if exists && row.Table == Projects {
				row.Values[5] = old.Values[5] // Keystone lets no project become a domain
			}
			switch action := script[1] % 4; {
			case exists && action == 2:
				streamed.Remove(key)
				delete(rows, key)
				continue
			case exists && action == 3: // an update under REPLICA IDENTITY FULL
				streamed.Remove(old)
			}
			streamed.Put(row)
			rows[key] = row
		}
		loaded, want := recordingCloud()
		for _, row := range slices.SortedFunc(maps.Values(rows), func(a, b Row) int { return cmp.Compare(a.Table, b.Table) }) {
			loaded.Put(row)
		}
		// A grant counts only on a target that exists.
		for _, records := range []map[string]string{got, want} {
			maps.DeleteFunc(records, func(key, _ string) bool {
				g, ok := testkit.Must(schema.Identify(key)).(*iam.Grant)
				return ok && g.Target != iam.System && want[schema.TargetKey(g.Target)] == ""
			})
		}
		if testkit.OK(t, cmp.Or(streamed.Err(), loaded.Err())); !maps.Equal(got, want) {
			t.Errorf("streamed: %s\nloaded: %s", slices.Sorted(maps.Values(got)), slices.Sorted(maps.Values(want)))
		}
	})
}

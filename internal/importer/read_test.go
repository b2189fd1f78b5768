package importer

import (
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func FuzzNoErrorQuotesAPassword(f *testing.F) {
	for _, start := range []string{"", "12?", "/", "12/x?", "%", "#"} {
		f.Add(start)
	}
	f.Fuzz(func(t *testing.T, start string) {
		db, err := open("mysql+pymysql://keystone:" + start + "hunter2@127.0.0.1/keystone?charset=utf8")
		if err == nil {
			testkit.OK(t, db.Close())
		} else if strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	})
}

package postgres

import (
	"fmt"
	"strings"
	"testing"
)

func TestADSNThatWouldShowItsPasswordIsRefused(t *testing.T) {
	for _, dsn := range []string{
		"postgres://ana:my@SEKRET@db/erp", "postgres://ana:12/SEKRET@db/erp", "postgres://ana:my@SEKRET/x@db/erp",
		"postgres://ana:12/x?SEKRET=1@db/erp", "postgres://ana:my@x?SEKRET=1@db", "postgres://db?password=SEKRET@x",
		"postgres://db/erp&password=SEKRET", "postgres://ana:SEKRET/erp", "postgres://ana:SEKRET%zz@db",
		"postgresql+psycopg://ana:SEKRET@db/erp?sslmode=require", " postgres://ana:SEKRET@db/erp?sslmode=require",
		"user= password=SEKRET", "host= password=SEKRET", "dbname= password=SEKRET", "search_path= password=SEKRET",
		"host=db;user=ana;Password=SEKRET", "host=a,b,pwd=SEKRET", "host=ana:SEKRET@db", "dbname=postgres://ana:SEKRET@db",
		"password=my SEKRET", "password='my'SEKRET!=1", "password=my port=SEKRET",
	} {
		if _, err := ParseDSN(dsn); err == nil || strings.Contains(err.Error(), "SEKRET") {
			t.Errorf("%q gives %v", dsn, err)
		}
	}
}

func TestUsualDSNsAreTaken(t *testing.T) {
	for dsn, want := range map[string]string{
		"postgres://ana%40corp:p%40ss%2F@db/erp":                        "ana@corp p@ss/ db erp",
		"postgresql://ana:a?b=#c@db,other:5433/erp?search_path=a,b":     "ana a?b=#c db erp",
		"postgres://db/erp?user=ana@corp&password=p@ss":                 "ana@corp p@ss db erp",
		"host=db user=ana@corp password='my p@ss=1' dbname=erp app.x=1": "ana@corp my p@ss=1 db erp",
		"host=/run/a@b user=ana password=a://b dbname=erp TimeZone=UTC": "ana a://b /run/a@b erp",
	} {
		if c, err := ParseDSN(dsn); err != nil {
			t.Errorf("%q: %v", dsn, err)
		} else if got := fmt.Sprint(c.User, " ", c.Password, " ", c.Host, " ", c.Database); got != want {
			t.Errorf("%q gives %s", dsn, got)
		}
	}
}

func FuzzAPasswordInAURLStaysAPassword(f *testing.F) {
	for _, seed := range []string{"@", "1/", "@x/y?a=", "?user=", "%40", ",:[#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, start string) {
		if mayHoldAt.MatchString(start) {
			return // the rest is then a value that the URL asks for
		}
		c, err := ParseDSN("postgres://ana:" + start + "SEKRET@db/erp")
		if err == nil && (c.User != "ana" || c.Host != "db" || c.Database != "erp") || strings.Contains(fmt.Sprint(err), "SEKRET") {
			t.Errorf("%q gives %v", start, err)
		}
	})
}

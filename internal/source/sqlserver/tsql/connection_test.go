package tsql

import (
	"strings"
	"testing"

	"github.com/microsoft/go-mssqldb/msdsn"
)

func TestDSNIsEncryptedAndVerifiedUnlessItSaysOtherwise(t *testing.T) {
	for dsn, verified := range map[string]bool{
		"sqlserver://foz:p%3Bw@db.example?database=erp":                                       true,
		" sqlserver://foz:p%3Bw@db.example?Database=erp&guid+conversion=true\r\n":             true,
		`Server=db.example;User Id=foz;Password="p;w";Database=erp;`:                          true,
		"odbc:server=db.example;user id=foz;password={p;w};database=erp":                      true,
		"sqlserver://foz:p%3Bw@db.example?database=erp&TrustServerCertificate=true":           false,
		`server=db.example;user id=foz;password="p;w";database=erp;encrypt=disable`:           false,
		`server=db.example;user id=foz;password="p;w";database=erp;Encrypt=True;timezone=CET`: true,
	} {
		c, err := ParseDSN(dsn)
		if err != nil || c.Host != "db.example" || c.Password != "p;w" || c.Database != "erp" || c.Encoding.GuidConversion || c.Encoding.Timezone.String() != "UTC" {
			t.Errorf("%q gives %+v, %v", dsn, c, err)
		} else if got := c.Encryption == msdsn.EncryptionRequired && !c.TLSConfig.InsecureSkipVerify; got != verified {
			t.Errorf("%q is verified: %v", dsn, got)
		}
	}
}

func TestBadDSNIsNotRepeated(t *testing.T) {
	for _, dsn := range []string{"sqlserver://foz:hunter2@db:port", "postgres://foz:hunter2@db/erp", "hunter2", "server=db;port=hunter2"} {
		if _, err := ParseDSN(dsn); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", dsn, err)
		}
	}
}

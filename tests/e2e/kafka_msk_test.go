package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/foz-stream/foz/tests/rig"
)

// The stand-in has AWS's own signer sign the same request.
func TestKafkaMSKIAM(t *testing.T) {
	t.Parallel()
	k, signedIn := kafkaMechanism(t, "AWS_MSK_IAM", `{"version":"2020_10_22","request-id":"1"}`, func(sent []byte) bool {
		var got map[string]string
		err := json.Unmarshal(sent, &got)
		at, _ := time.Parse("20060102T150405Z", got["x-amz-date"])
		request, _ := http.NewRequest(http.MethodGet, "kafka://"+got["host"]+"/?Action=kafka-cluster%3AConnect&X-Amz-Expires="+got["x-amz-expires"], nil)
		signed, _, _ := v4.NewSigner().PresignHTTP(t.Context(), aws.Credentials{AccessKeyID: "ana", SecretAccessKey: "s3cret", SessionToken: "session-s3cret"},
			request, fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", "eu-west-1", at)
		request, _ = http.NewRequest(http.MethodGet, signed, nil)
		return err == nil && request.URL.Query().Get("X-Amz-Signature") == got["x-amz-signature"]
	})
	dir := t.TempDir()
	keys := rig.WriteFile(t, dir, "credentials", "[foz]\naws_access_key_id = ana\naws_secret_access_key = s3cret\naws_session_token = session-s3cret\n"+
		"[default]\naws_access_key_id = ana\naws_secret_access_key = wrong-s3cret\n")
	for profile, cause := range map[string]string{"foz": "", "": "IAM policy", "other": "no AWS credentials"} {
		foz := rig.Run(t, fmt.Sprintf("logger: {level: trace}\nkafka_connections: [{label: default, seed_brokers: [%q], sasl: [{mechanism: AWS_MSK_IAM, profile: %q}]}]\n", k.Address, profile)+
			"input: {generate: {interval: 100ms, mapping: root = 1}}\n"+kafkaOutput("t"),
			"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=eu-west-1", "AWS_SHARED_CREDENTIALS_FILE="+keys, "AWS_CONFIG_FILE="+dir+"/none", "AWS_ACCESS_KEY_ID=", "AWS_PROFILE=")
		if cause != "" {
			foz.WaitReady(http.StatusServiceUnavailable, cause)
		} else {
			rig.Eventually(t, func() error {
				if len(signedIn) == 0 || k.Count("t") == 0 {
					return errors.New("it has not signed in and written")
				}
				return nil
			})
		}
		kafkaNoSecrets(t, foz)
		foz.Kill()
	}
}

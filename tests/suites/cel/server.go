// Calls the apiserver with the standard library alone, which keeps the build short.

package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

type server struct {
	url    string
	token  string
	client http.Client
}

type status struct {
	Message string
	Details struct {
		Causes []struct{ Field, Message string }
	}
}

func (s *status) Error() string { return s.Message }

// connect reads a kubeconfig as `kubectl config view --minify --flatten --output=json` prints it.
func connect(kubeconfig io.Reader) (*server, error) {
	var config struct {
		Clusters [1]struct {
			Cluster struct {
				Server    string
				Authority []byte `json:"certificate-authority-data"`
				Insecure  bool   `json:"insecure-skip-tls-verify"`
			}
		}
		Users [1]struct {
			User struct {
				Token       string
				Certificate []byte `json:"client-certificate-data"`
				Key         []byte `json:"client-key-data"`
			}
		}
	}
	if err := json.NewDecoder(kubeconfig).Decode(&config); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cluster := config.Clusters[0].Cluster
	user := config.Users[0].User

	settings := &tls.Config{RootCAs: x509.NewCertPool(), InsecureSkipVerify: cluster.Insecure}
	settings.RootCAs.AppendCertsFromPEM(cluster.Authority)
	if user.Certificate != nil {
		identity, err := tls.X509KeyPair(user.Certificate, user.Key)
		if err != nil {
			return nil, err
		}
		settings.Certificates = append(settings.Certificates, identity)
	}

	client := http.Client{Transport: &http.Transport{TLSClientConfig: settings}, Timeout: patience}
	return &server{url: cluster.Server, token: user.Token, client: client}, nil
}

// post returns the server's refusal, if it refuses.
func (s *server) post(path string, body object) (*status, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, s.url+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}

	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusCreated {
		return nil, err
	}

	var refusal status
	return &refusal, json.Unmarshal(answer, &refusal)
}

func (s *server) create(path string, body object) error {
	refusal, err := s.post(path, body)
	if refusal != nil {
		return refusal
	}
	return err
}

// Package backup is a small operator in kubebuilder's style: one kind, with a defaulting and a validating webhook.
// Its tests run on whichever control plane KUBEBUILDER_ASSETS names.
package backup

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// GroupVersion is the API that serves Backups.
var GroupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// Backup asks for copies of a database.
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
}

// Spec says what to copy, and how many copies to keep.
type Spec struct {
	Target string `json:"target"`
	Keep   int    `json:"keep,omitempty"`
	Mode   string `json:"mode,omitempty"`
}

// DeepCopyObject makes a Backup a runtime.Object.
func (b *Backup) DeepCopyObject() runtime.Object {
	return &Backup{TypeMeta: b.TypeMeta, ObjectMeta: *b.ObjectMeta.DeepCopy(), Spec: b.Spec}
}

// SetupWithManager registers the kind and both webhooks.
func SetupWithManager(manager ctrl.Manager) error {
	manager.GetScheme().AddKnownTypes(GroupVersion, &Backup{})
	metav1.AddToGroupVersion(manager.GetScheme(), GroupVersion)

	return ctrl.NewWebhookManagedBy(manager, &Backup{}).WithDefaulter(defaulter{}).WithValidator(validator{}).Complete()
}

type defaulter struct{}

func (defaulter) Default(_ context.Context, backup *Backup) error {
	if backup.Spec.Keep == 0 {
		backup.Spec.Keep = 7
	}
	return nil
}

type validator struct{}

func (validator) ValidateCreate(_ context.Context, backup *Backup) (admission.Warnings, error) {
	if backup.Spec.Keep > 30 {
		return admission.Warnings{"that is a lot of copies"}, nil
	}
	return nil, nil
}

func (validator) ValidateUpdate(_ context.Context, old, backup *Backup) (admission.Warnings, error) {
	if backup.Spec.Target == old.Spec.Target {
		return nil, nil
	}
	cause := field.Forbidden(field.NewPath("spec", "target"), "cannot be changed")
	return nil, apierrors.NewInvalid(GroupVersion.WithKind("Backup").GroupKind(), backup.Name, field.ErrorList{cause})
}

func (validator) ValidateDelete(_ context.Context, backup *Backup) (admission.Warnings, error) {
	if backup.Spec.Target == "payroll" {
		return nil, errors.New("the payroll is always backed up")
	}
	return nil, nil
}

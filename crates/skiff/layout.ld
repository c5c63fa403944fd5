/* Keeps the code of each part together. The kernel maps a binary in stretches of up to 2 MB, so a process pays for
   all the code around what it runs, and the compiler scatters generic and async functions over the crates that use them.

   A function goes by the first crate here that its name mentions. The digit passes over the crate that a name ends in,
   which only says where the function was compiled. */
SECTIONS {
  .text.tools : { *(.text.*skiff_diagnose[0-9]* .text.*skiff_bench[0-9]* .text.*skiff_snapshot[0-9]*) }
  .text.kubelet : { *(.text.*skiff_kubelet_stub[0-9]*) }
  .text.scheduler : { *(.text.*skiff_scheduler[0-9]*) }
  .text.controller : { *(.text.*skiff_controller[0-9]*) }
  .text.client : { *(.text.*skiff_runtime[0-9]* .text.*kube_client[0-9]* .text.*kube_core[0-9]*) }
  .text.yaml : { *(.text.*serde_saphyr[0-9]* .text.*granit_parser[0-9]* .text.*annotate_snippets[0-9]*) }
  .text.etcd : { *(.text.*etcd_client[0-9]* .text.*tonic[0-9]*) }
} INSERT AFTER .text;

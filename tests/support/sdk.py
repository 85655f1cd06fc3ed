from kubeflow import training
from kubernetes import client


def sdk_job(name, image, command):
    def replica(count):
        main = client.V1Container(name="xgboost", image=image, command=command)
        template = client.V1PodTemplateSpec(spec=client.V1PodSpec(containers=[main]))
        return training.KubeflowOrgV1ReplicaSpec(replicas=count, template=template)

    return training.KubeflowOrgV1XGBoostJob(
        api_version="kubeflow.org/v1",
        kind="XGBoostJob",
        metadata=client.V1ObjectMeta(name=name),
        spec=training.KubeflowOrgV1XGBoostJobSpec(
            run_policy=training.KubeflowOrgV1RunPolicy(),
            xgb_replica_specs={"Master": replica(1), "Worker": replica(2)},
        ),
    )

import pytest
import yaml

from testbed import promtool
from testbed.processes import run
from tests.support import monitoring

pytestmark = pytest.mark.outside

JOB = 'job="xgbctl-operator"'
# Each series as it is when all is well, and when its alert should fire. One value a minute.
SERIES = {
    "XgbctlNoLeader": (f"leader_election_master_status{{{JOB}}}", "1+0x60", "0+0x60"),
    "XgbctlWatchStale": (
        f'xgbctl_informer_last_heard_timestamp_seconds{{{JOB}, resource="pods"}}',
        "0+60x60",
        "0+0x60",
    ),
    "XgbctlApiErrors": (f'rest_client_requests_total{{{JOB}, code="<error>"}}', "0+1x60", "0+9x60"),
    "XgbctlQueueSlow": (
        f'workqueue_queue_duration_seconds_bucket{{{JOB}, le="1"}}',
        "0+9x60",
        "0+1x60",
    ),
    "XgbctlReconcileCrashes": (
        f"controller_runtime_reconcile_panics_total{{{JOB}}}",
        "0+0x60",
        "0+1x60",
    ),
    "XgbctlJobsHindered": (f'xgbctl_jobs_hindered{{{JOB}, cause="image"}}', "0+0x60", "1+0x60"),
}
ALWAYS = {
    f'rest_client_requests_total{{{JOB}, code="200"}}': "0+99x60",
    f'workqueue_queue_duration_seconds_bucket{{{JOB}, le="60"}}': "0+9x60",
    f'workqueue_queue_duration_seconds_bucket{{{JOB}, le="+Inf"}}': "0+9x60",
    f'xgbctl_jobs_hindered{{{JOB}, cause="quota"}}': "5+0x60",
    f'xgbctl_informer_last_heard_timestamp_seconds{{{JOB}, resource="leases"}}': "0+0x60",
}


def test_promtool_accepts_the_rules(tmp_path):
    checked = run(promtool.path(), "check", "rules", monitoring.write_rules(tmp_path))
    assert f"{len(SERIES)} rules found" in checked.stdout


@pytest.mark.parametrize("alert", [rule["alert"] for rule in monitoring.alerts()])
def test_each_alert_fires_on_its_own_trouble_and_no_other_does(alert, tmp_path):
    values = ALWAYS | {s: ill if name == alert else well for name, (s, well, ill) in SERIES.items()}
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "45m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
    }
    inputs = [{"series": series, "values": each} for series, each in values.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    suite = {"rule_files": [str(monitoring.write_rules(tmp_path))], "tests": [case]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(suite))
    assert "SUCCESS" in run(promtool.path(), "test", "rules", tmp_path / "test.yaml").stdout

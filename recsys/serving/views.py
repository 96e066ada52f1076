from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from recsys.serving.scorecards import scorecard
from recsys.serving.shapes import Scorecard, ScorecardRequest
from tenants.api import TenantAPIView, reply
from tenants.openapi import query_parameters

_SUMMARY = "A ranked, filtered list for a customer, an item or a basket"


class ScorecardView(TenantAPIView):
    @extend_schema(summary=_SUMMARY, parameters=query_parameters(ScorecardRequest), responses=Scorecard)
    def get(self, request: Request, name: str) -> HttpResponse:
        return reply(scorecard(name, self.query(ScorecardRequest)))

    @extend_schema(summary=_SUMMARY, request=ScorecardRequest, responses=Scorecard)
    def post(self, request: Request, name: str) -> HttpResponse:
        return reply(scorecard(name, self.body(ScorecardRequest)))


urlpatterns = [path("recommenders/<slug:name>/scorecard", ScorecardView.as_view())]

from django.urls import include, path
from drf_spectacular.renderers import OpenApiJsonRenderer2
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

urlpatterns = [
    path("api/v1/schema", SpectacularAPIView.as_view(renderer_classes=[OpenApiJsonRenderer2]), name="schema"),
    path("api/v1/docs", SpectacularSwaggerSplitView.as_view(), name="api-docs"),
    path("api/v1/", include("tenants.views")),
    path("api/v1/", include("recsys.catalog.views")),
    path("api/v1/", include("recsys.imports.views")),
    path("api/v1/", include("recsys.vectors.views")),
    path("api/v1/", include("recsys.recommenders.views")),
    path("api/v1/", include("recsys.serving.views")),
    path("api/v1/", include("recsys.insights.views")),
    path("api/v1/", include("recsys.targeting.views")),
    path("api/v1/", include("recsys.privacy.views")),
    path("", include("recsys.console.accounts")),
    path("", include("recsys.console.urls")),
]

handler404 = "tenants.problems.not_found"
handler500 = "reco.outages.server_error"
